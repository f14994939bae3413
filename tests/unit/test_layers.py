"""The shape of the package. pyproject.toml has the contracts on its imports."""

import sysconfig
from pathlib import Path

from tests.helpers import run


def test_imports_keep_their_contracts():
    run("--no-cache", command=[Path(sysconfig.get_path("scripts"), "lint-imports")])
