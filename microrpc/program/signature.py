"""A signature in the firmware's table, `name;result;type name...`, read as a prototype."""

import re

from microrpc.dtypes import BY_NAME, DType
from microrpc.elf.c_types import VOID, CType, Declared, Kind, Prototype

_KINDS: dict[str, Kind] = {"b": "bool", "i": "int", "u": "int", "f": "float", "c": "complex"}
_ONLY_IN_TENSORS = ("float16", "complex64", "complex128")
_TENSOR = re.compile(r"(const_)?tensor\((\w+)\)")


def parse_signature(text: str) -> Prototype:
    """Never fails: a type that later firmware adds only bars calls of the functions with it."""
    name, _, rest = text.partition(";")
    first, *fields = rest.split(";")
    result = _declared("", first)
    parameters = [_declared(n, spelt) for spelt, _, n in (f.rpartition(" ") for f in fields)]
    unknown = [p.spelling for p in parameters if p.type.kind in ("other", "void")]
    unknown += [result.spelling] if result.type.kind in ("other", "tensor") else []

    listed = ", ".join(f"{p.spelling} {p.name}" for p in parameters)
    spelling = f"{name}({listed})" + ("" if result.type is VOID else f" -> {result.spelling}")
    problem = unknown and f"this microrpc does not know the type {unknown[0]!r}. Upgrade microrpc"
    return Prototype(name, result, parameters, problem or "", spelling)


def _declared(name: str, text: str) -> Declared:
    text = text.replace(" ", "")
    if text in BY_NAME and text not in _ONLY_IN_TENSORS:
        ctype = _number(BY_NAME[text])
    elif (match := _TENSOR.fullmatch(text)) and match[2] in (*BY_NAME, "any"):
        element = _number(BY_NAME[match[2]]) if match[2] in BY_NAME else VOID
        spelling = re.sub(r"\bvoid ", "", f"{'const ' if match[1] else ''}{element} tensor")
        ctype = CType("tensor", spelling, target=element, to_const=bool(match[1]))
    else:
        ctype = VOID if text == "void" else CType("bytes" if text == "bytes" else "other", text)
    return Declared(name, ctype, ctype.name)


def _number(dtype: DType) -> CType:
    return CType(_KINDS[dtype.kind], dtype.name, dtype.itemsize, dtype.kind == "i")
