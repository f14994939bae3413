"""Find macros whose values all give one program: misspelt ones, or those that the source sets."""

from collections import defaultdict
from collections.abc import Sequence

from microrpc.tuning.space import Config


def idle_macros(programs: Sequence[tuple[Config, str]]) -> list[str]:
    """`programs` has each variant that was built, with a digest of what it loads."""
    return [name for name in (programs[0][0] if programs else ()) if _is_idle(name, programs)]


def _is_idle(name: str, programs: Sequence[tuple[Config, str]]) -> bool:
    """Only variants that differ in nothing else can tell, and a sample may have too few of them."""
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for config, program in programs:
        groups[repr(config | {name: None})][repr(config[name])] = program
    if any(len(set(group.values())) > 1 for group in groups.values()):
        return False
    compared = {value for group in groups.values() if len(group) > 1 for value in group}
    return compared == {value for group in groups.values() for value in group}
