"""What a piece of compiled C offers: its types, functions and globals. It survives JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

THUNK_PREFIX = "mrpc_exported_"
ENTRY_PREFIX = "mrpc_entry_"
"""Of a generated pointer to a name that is static, or that only a header declares."""

Kind = Literal[
    "void", "bool", "int", "enum", "float", "complex",
    "pointer", "array", "struct", "union", "function", "other"
]  # fmt: skip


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
    """What a pointer points to, or an array's element."""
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

    def __repr__(self) -> str:
        if self.kind == "pointer":
            return f"{'const ' * self.to_const}{self.element} *".replace("* *", "**")
        if self.kind == "array":
            return f"{self.element}[{self.length or ''}]"
        return self.name or self.kind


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

    def __str__(self) -> str:
        parameters = ", ".join(f"{p.spelling} {p.name}" for p in self.parameters)
        return f"{self.result.spelling} {self.name}({parameters or 'void'})".replace("* ", "*")


@dataclass
class Interface:
    pointer_size: int
    functions: dict[str, Prototype] = field(default_factory=dict)
    variables: dict[str, Declared] = field(default_factory=dict)
    types: dict[str, CType] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        numbers: dict[CType, int] = {}
        queue: list[CType] = []

        def number(ctype: CType) -> int:
            if ctype not in numbers:
                numbers[ctype] = len(queue)
                queue.append(ctype)
            return numbers[ctype]

        def declared(item: Declared) -> list[object]:
            return [item.name, number(item.type), item.spelling, item.const]

        data: dict[str, Any] = {
            "pointer_size": self.pointer_size,
            "functions": {
                name: [f.problem, *map(declared, [f.result, *f.parameters])]
                for name, f in self.functions.items()
            },
            "variables": [declared(variable) for variable in self.variables.values()],
            "types": {name: number(ctype) for name, ctype in self.types.items()},
            "table": [],
        }
        for ctype in queue:  # which grows meanwhile
            row = {key: value for key, value in vars(ctype).items() if value}
            if ctype.target:
                row["target"] = number(ctype.target)
            if ctype.fields:
                row["fields"] = [
                    [f.name, number(f.type), f.bit_offset, f.bits] for f in ctype.fields
                ]
            data["table"].append(row)
        return data

    @classmethod
    def from_json(cls, data: Any) -> "Interface":
        """Raises ValueError, whatever is wrong with `data`: it may come from a device."""
        try:
            return cls._from_json(data)
        except (TypeError, LookupError, AttributeError, OverflowError) as error:
            raise ValueError(f"a malformed interface: {error!r}") from None

    @classmethod
    def _from_json(cls, data: Any) -> "Interface":
        table = [CType("void") for _ in data["table"]]
        for ctype, row in zip(table, data["table"], strict=True):
            ctype.kind = row["kind"] if row["kind"] in get_args(Kind) else "other"
            ctype.name = _text(row.get("name", ""))
            ctype.size, ctype.alignment, ctype.length = (
                _count(row.get(key, 0)) for key in ("size", "alignment", "length")
            )
            ctype.signed, ctype.to_const = bool(row.get("signed")), bool(row.get("to_const"))
            ctype.target = table[row["target"]] if ctype.kind in ("pointer", "array") else None
            ctype.values = {_text(name): int(n) for name, n in row.get("values", {}).items()}
            ctype.fields = [
                Field(_text(name), table[index], _count(offset), _count(bits))
                for name, index, offset, bits in row.get("fields", ())
            ]
        _refuse_cycles(table)

        def declared(name: str, index: int, spelling: str, const: bool) -> Declared:
            return Declared(_text(name), table[index], _text(spelling), bool(const))

        functions = {
            name: Prototype(
                _text(name), declared(*result), [declared(*p) for p in rest], _text(problem)
            )
            for name, (problem, result, *rest) in data["functions"].items()
        }
        if data["pointer_size"] not in (4, 8):
            raise ValueError("a malformed interface: its pointers have an impossible size")
        variables = {row[0]: declared(*row) for row in data["variables"]}
        types = {name: table[index] for name, index in data["types"].items()}
        return cls(data["pointer_size"], functions, variables, types)


def _text(value: str) -> str:
    if not value.isprintable():
        raise ValueError("a malformed interface: a name has a control character")
    return value


def _count(value: int) -> int:
    if not 0 <= value < 1 << 35:
        raise ValueError("a malformed interface: a size is impossible")
    return int(value)


def _refuse_cycles(table: list[CType]) -> None:
    """Only a pointer to a struct or union may lead back, so that walking a type always ends."""
    depths: dict[CType, int] = {}

    def depth(ctype: CType, level: int) -> int:
        if ctype not in depths and level <= 64:
            parts = [f.type for f in ctype.fields]
            if ctype.target and not (ctype.kind == "pointer" and ctype.target.is_record):
                parts.append(ctype.target)
            depths[ctype] = 1 + max((depth(part, level + 1) for part in parts), default=0)
        if depths.get(ctype, 65) > 64:
            raise ValueError("a malformed interface: a type contains itself")
        return depths[ctype]

    for ctype in table:
        depth(ctype, 0)
