import re

from tests.helpers import ROOT
from tests.release.surface import PINNED, python, surface


def test_nothing_public_has_gone_or_changed_and_nothing_is_public_by_accident():
    pinned, present = set(PINNED.read_text().splitlines()), set(surface())
    assert pinned - present == set(), "these were promised"
    assert present - pinned == set(), (
        "if these are to stay for good: python -m tests.release.surface"
    )


def test_the_reference_has_every_python_name_and_signature():
    reference = (ROOT / "docs/api.md").read_text()
    for line in python():
        name = re.sub(r"^\w+\.|__call__| is a .*", "", line)
        if not name.startswith("__") and not line.startswith("Kernel."):
            assert re.search(rf"[`\[ \w]{re.escape(name)}[`\]]", reference), line
