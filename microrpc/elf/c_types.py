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

    @property
    def innermost(self) -> "CType":
        """Itself, or the element of an array of any number of dimensions."""
        return self.element.innermost if self.kind == "array" else self

    @property
    def holds_numbers(self) -> bool:
        """Whether it is a number, or an array of them. Not so an enum, which also has names."""
        return self.innermost.kind in ("bool", "int", "float", "complex")

    @property
    def access_width(self) -> int:
        """The size of the widest load or store that C needs for it."""
        inner = self.innermost
        return max((f.type.access_width for f in inner.fields), default=inner.size or 1)

    @property
    def members(self) -> dict[str, Field]:
        """Its fields by name, with those of unnamed structs and unions among them."""
        found = {}
        for outer in self.fields:
            if outer.name:
                found[outer.name] = outer
                continue
            for name, inner in outer.type.members.items():
                found[name] = inner._replace(bit_offset=outer.bit_offset + inner.bit_offset)
        return found

    def matches(self, other: "CType") -> bool:
        """Types from different files are different objects, and one of them may be opaque."""
        if self.kind in ("pointer", "array") and self.kind == other.kind:
            return self.length == other.length and self.element.matches(other.element)
        if self.is_record or other.is_record:
            a, b = ([(f.name, f.type.kind, *f[2:]) for f in t.fields] for t in (self, other))
            alike = not (self.size and other.size) or (self.size, a) == (other.size, b)
            return (self.kind, self.name) == (other.kind, other.name) and alike
        kinds = {"int" if t.kind == "enum" else t.kind for t in (self, other)}
        signs = self.signed == other.signed or self.is_char or other.is_char
        return len(kinds) == 1 and self.size == other.size and signs

    def array(self, length: int) -> "CType":
        return CType("array", size=length * self.size, target=self, length=length)

    def __repr__(self) -> str:
        if self.kind == "pointer":
            return f"{'const ' * self.to_const}{self.element} *".replace("* *", "**")
        if self.kind == "array":
            inner = str(self.element).removeprefix(name := str(self.innermost))
            return f"{name}[{self.length or ''}]{inner}"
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
