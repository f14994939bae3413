"""What a piece of compiled C offers, as JSON: for the build cache, and for a device to carry."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from microrpc.elf.c_types import CKind, CType, Declared, Field, Prototype
from microrpc.text import printable

THUNK_PREFIX = "mrpc_exported_"
ENTRY_PREFIX = "mrpc_entry_"
"""Of a generated pointer to a name that is static, or that only a header declares."""


class SourceLocation(NamedTuple):
    function: str
    file: str | None = None
    line: int | None = None

    def shown(self) -> tuple[str, str | None, int | None]:
        """Fit for a terminal, and with a thunk under the name of its function."""
        function = printable(self.function.removeprefix(THUNK_PREFIX))
        return function, self.file and printable(self.file), self.line

    def __str__(self) -> str:
        return ("{} ({}:{})" if self.file else "{}").format(*self.shown())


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
            if numbers.setdefault(ctype, len(queue)) == len(queue):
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
                row["fields"] = [[name, number(inner), *at] for name, inner, *at in ctype.fields]
            data["table"].append(row)
        return data

    @classmethod
    def from_json(cls, data: Any) -> "Interface":
        """Raises ValueError, whatever is wrong with `data`: it may come from a device."""
        try:
            return cls._from_json(data)
        except (TypeError, LookupError, AttributeError, OverflowError, ValueError) as error:
            raise ValueError(f"a malformed interface: {error!r}") from None

    @classmethod
    def _from_json(cls, data: Any) -> "Interface":
        table = [CType("void") for _ in data["table"]]
        for ctype, row in zip(table, data["table"], strict=True):
            ctype.kind = row["kind"] if row["kind"] in get_args(CKind) else "other"
            ctype.name = _text(row.get("name", ""))
            for key in ("size", "alignment", "length"):
                setattr(ctype, key, _count(row.get(key, 0)))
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

        functions = {}
        for name, (problem, *rows) in data["functions"].items():
            result, *parameters = (declared(*row) for row in rows)
            functions[name] = Prototype(_text(name), result, parameters, _text(problem))
        if data["pointer_size"] not in (2, 4, 8):
            raise ValueError("its pointers have an impossible size")
        variables = {row[0]: declared(*row) for row in data["variables"]}
        types = {name: table[index] for name, index in data["types"].items()}
        return cls(data["pointer_size"], functions, variables, types)


def _text(value: str) -> str:
    if not value.isprintable():
        raise ValueError("a name has a control character")
    return value


def _count(value: int) -> int:
    if not 0 <= value < 1 << 35:
        raise ValueError("a size is impossible")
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
            raise ValueError("a type contains itself")
        return depths[ctype]

    for ctype in table:
        depth(ctype, 0)
