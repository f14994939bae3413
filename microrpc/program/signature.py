"""A function's signature, as its firmware spells it: `name;result;type name;type name...`."""

import re
import struct
from dataclasses import dataclass

from microrpc.dtypes import BY_NAME, DType

SCALAR_FORMATS = {
    "bool_": "?",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}

_TENSOR = re.compile(r"(const_)?tensor\((\w+)\)")


@dataclass(frozen=True)
class Type:
    name: str
    """As the firmware spells it."""
    scalar: struct.Struct | None = None
    is_tensor: bool = False
    is_const: bool = False
    dtype: DType | None = None
    """None for a tensor of any dtype."""

    @classmethod
    def parse(cls, text: str) -> "Type":
        name = text.replace(" ", "")
        if name in SCALAR_FORMATS:
            return cls(name, struct.Struct("<" + SCALAR_FORMATS[name]), dtype=BY_NAME[name])
        if (match := _TENSOR.fullmatch(name)) and (match[2] in BY_NAME or match[2] == "any"):
            return cls(name, None, True, bool(match[1]), BY_NAME.get(match[2]))
        return cls(name)

    def __str__(self) -> str:
        dtype = "" if self.dtype is None else self.dtype.name
        if self.is_tensor:
            tensor = f"{dtype} tensor" if dtype else "tensor"
            return f"const {tensor}" if self.is_const else tensor
        return dtype or self.name


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type


@dataclass(frozen=True)
class Signature:
    name: str
    result: Type
    parameters: tuple[Parameter, ...]

    @classmethod
    def parse(cls, text: str) -> "Signature":
        """Never fails: a type that later firmware adds only bars calls of the functions with it."""
        name, _, rest = text.partition(";")
        result, *fields = rest.split(";")
        pairs = (field.rpartition(" ") for field in fields)
        return cls(
            name, Type.parse(result), tuple(Parameter(n, Type.parse(t)) for t, _, n in pairs)
        )

    @property
    def unknown_type(self) -> str | None:
        """The first type here that this host cannot pass or take."""
        types = [p.type for p in self.parameters if not p.type.is_tensor]
        if self.result.name != "void":
            types.append(self.result)
        return next((t.name for t in types if not t.scalar and t.name != "bytes"), None)

    def __str__(self) -> str:
        parameters = ", ".join(f"{p.type} {p.name}" for p in self.parameters)
        result = "" if self.result.name == "void" else f" -> {self.result}"
        return f"{self.name}({parameters}){result}"
