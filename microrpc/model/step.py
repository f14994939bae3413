"""What a layer becomes: calls of kernels, with the data that they take."""

from dataclasses import dataclass, field

from microrpc.dtypes import Array
from microrpc.model.graph import Layer, Operand

FIX_SHAPES = "Convert the model with fixed input shapes, such as batch_size=1"


class Unsupported(Exception):
    """A layer cannot be run. The message says why, to follow the layer's label."""


@dataclass(frozen=True, eq=False)
class Table:
    """A constant array."""

    label: str
    values: Array


@dataclass(frozen=True, eq=False)
class Record:
    """The address of a struct, or of the first of several. A dict within is a nested struct."""

    ctype: str
    label: str
    fields: dict[str, object] | list[dict[str, object]]


@dataclass(frozen=True)
class Verbatim:
    """C that is ours, and never from a file."""

    code: str


SCRATCH = Verbatim("scratch")
"""The address of the layer's scratch memory."""


@dataclass(frozen=True)
class KernelCall:
    function: str
    arguments: tuple[object, ...]
    """Numbers, strings, None, and the classes above. An Operand stands for its address."""
    header: str | None
    """Under firmware/kernels; None for a user's function, whose result is checked."""


@dataclass
class Step:
    layer: Layer
    calls: list[KernelCall] = field(default_factory=list)
    scratch: int = 0
    macs: int = 0
    same_as: Operand | None = None
    """The input whose bytes the output is, so that nothing need run."""
    kernel: str = "none"
    """What the profile says ran it."""

    def call(self, header: str, function: str, *arguments: object) -> None:
        self.calls.append(KernelCall(function, arguments, header))
        if self.kernel == "none":
            self.kernel = function

    @property
    def reads(self) -> list[Operand]:
        """What must be in the arena as it runs."""
        if not self.calls and not self.same_as:
            return []
        return [operand for operand in self.layer.inputs if operand and operand.data is None]
