"""A type from its name as C spells it, such as "const struct point *" or "uint8_t (*)[4]"."""

import re
from collections.abc import Mapping

from microrpc.cpu import Sizes
from microrpc.elf.c_types import VOID, CType
from microrpc.text import suggest

_LONGEST = 200
_NOISE = re.compile(r"\b(volatile|restrict|struct|union|enum)\b")
_FORM = re.compile(r"([\w ]+)((?:\*(?: ?const ?)?)*)(\(\*\))?((?:\[[1-9][0-9]{0,8}\])*)")


def parse_type(text: str, named: Mapping[str, CType], sizes: Sizes, where: str) -> CType:
    """`named` has the program's own types. `where` names the program, for errors."""
    if not isinstance(text, str):
        raise TypeError(f"a type is given by its name in C, not by {type(text).__name__}")
    tidy = re.sub(r" ?([^\w ]) ?", r"\1", " ".join(_NOISE.sub("", text[:_LONGEST]).split()))
    if len(text) > _LONGEST or not (form := _FORM.fullmatch(tidy)):
        raise ValueError(
            f"cannot read {text[:_LONGEST]!r} as a type. Give a name, which `*`, `[N]` or `(*)[N]`"
            " may follow. A function pointer needs a typedef."
        )
    words = [word for word in form[1].split() if word != "const"]
    known = _standard_types(sizes) | dict(named)
    ctype = known.get(" ".join(words)) or _integer(words, sizes)
    if ctype is None:
        raise ValueError(
            f"{where} has no type {text!r}.{suggest(' '.join(words), known)} The compiler"
            " describes only the types that the code uses."
        )
    if not ctype.size and ctype.is_record:
        ctype = named.get(ctype.name, ctype)  # complete in another file

    const = "const" in form[1].split()
    for qualifier in form[2].split("*")[1:]:
        ctype = CType("pointer", size=sizes.pointer, target=ctype, to_const=const)
        const = bool(qualifier)
    for length in reversed(re.findall(r"\d+", form[4])):
        ctype = ctype.array(int(length))
    return CType("pointer", size=sizes.pointer, target=ctype, to_const=const) if form[3] else ctype


def _standard_types(sizes: Sizes) -> dict[str, CType]:
    widths = {"int8": 1, "int16": 2, "int32": 4, "int64": 8, "intptr": sizes.pointer}
    types = [
        *(CType("int", f"{name}_t", size, True) for name, size in widths.items()),
        *(CType("int", f"u{name}_t", size) for name, size in widths.items()),
        CType("int", "size_t", sizes.pointer),
        CType("int", "ptrdiff_t", sizes.pointer, True),
        CType("int", "char", 1, sizes.char_is_signed),
        CType("bool", "bool", 1),
        CType("float", "float", 4),
        CType("float", "double", sizes.double),
        VOID,
    ]
    return {ctype.name: ctype for ctype in types}


def _integer(words: list[str], sizes: Sizes) -> CType | None:
    """Its words may come in any order, and `int` may be left out."""
    widths = {"": sizes.integer, "char": 1, "short": 2, "long": sizes.long, "long long": 8}
    signs = [word for word in words if word in ("signed", "unsigned")]
    size = widths.get(" ".join(word for word in words if word not in ("int", *signs)))
    if not words or not size or len(signs) > 1:
        return None
    return CType("int", " ".join(words), size, signs != ["unsigned"])
