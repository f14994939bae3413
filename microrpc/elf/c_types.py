"""C's types and prototypes. Each has the size that its compiler gave it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

CKind = Literal[
    "void", "bool", "int", "enum", "float", "complex",
    "pointer", "array", "struct", "union", "function", "other"
]  # fmt: skip
Kind = CKind | Literal["tensor", "bytes"]
"""The last two are those of a firmware's table: an array with its shape, and one with its size."""


class Field(NamedTuple):
    name: str
    """Empty for a struct or union whose members count as the outer one's."""
    type: "CType"
    bit_offset: int
    bits: int
    """0 unless it is a bit-field."""


@dataclass(eq=False, repr=False)
class CType:
    """Typedefs and qualifiers are seen through. A pointer may lead back to its own struct."""

    kind: Kind
    name: str = ""
    size: int = 0
    signed: bool = False
    alignment: int = 0
    """0 unless the source asks for one."""
    target: "CType | None" = None
    """What a pointer points to, or the element of an array or a tensor."""
    to_const: bool = False
    length: int = 0
    """0 for an array whose length is not declared."""
    fields: list[Field] = field(default_factory=list)
    values: dict[str, int] = field(default_factory=dict)

    @property
    def element(self) -> "CType":
        assert self.target is not None
        return self.target

    @property
    def is_record(self) -> bool:
        return self.kind in ("struct", "union")

    @property
    def is_char(self) -> bool:
        return self.name == "char"

    def array(self, length: int) -> "CType":
        return CType("array", size=length * self.size, target=self, length=length)

    def __repr__(self) -> str:
        if self.kind == "pointer":
            return f"{'const ' * self.to_const}{self.element} *".replace("* *", "**")
        if self.kind == "array":
            return f"{self.element}[{self.length or ''}]"
        return self.name or self.kind


VOID = CType("void", "void")


class Declared(NamedTuple):
    """A parameter, a result or a global."""

    name: str
    type: CType
    spelling: str
    """Its type as the source has it."""
    const: bool = False


@dataclass
class Prototype:
    name: str
    result: Declared
    parameters: list[Declared]
    problem: str = ""
    """Why it cannot be called, if it cannot."""
    spelling: str = ""
    """Where it is not spelled as C, as that of a table function is not."""

    def __str__(self) -> str:
        parameters = ", ".join(f"{p.spelling} {p.name}" for p in self.parameters)
        in_c = f"{self.result.spelling} {self.name}({parameters or 'void'})".replace("* ", "*")
        return self.spelling or in_c
