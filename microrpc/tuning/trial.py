"""What became of one variant."""

import shlex
from dataclasses import dataclass
from typing import Literal

from microrpc.timing import Timing
from microrpc.toolchain.options import define_flags
from microrpc.tuning.space import Config

Status = Literal["ok", "wrong", "crash", "hang", "build", "memory"]

_LONGEST_ERROR = 4000


@dataclass(frozen=True)
class Trial:
    """One point of the space. It has either a `timing` or an `error`."""

    config: Config
    """Each macro's value."""
    status: Status
    """"ok", or why not: "wrong", "crash", "hang", "build" or "memory"."""
    timing: Timing | None = None
    error: str | None = None
    code_bytes: int | None = None
    """The module's machine code, with what microrpc adds to every module."""
    target: str | None = None
    """Where it ran."""
    resumed: bool = False
    """Whether it comes from the records of an earlier run."""

    @property
    def flags(self) -> str:
        """Its `-D` flags, quoted for a shell."""
        return flags_of(self.config)


def flags_of(config: Config) -> str:
    return shlex.join(define_flags(config))


def failed(config: Config, status: Status, error: object, target: str | None = None) -> Trial:
    text = str(error)
    if len(text) > _LONGEST_ERROR:  # a compiler's first complaints are the ones that matter
        text = f"{text[:_LONGEST_ERROR]}... ({len(text) - _LONGEST_ERROR:,} more characters)"
    return Trial(config, status, error=text, target=target)
