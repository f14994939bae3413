"""C that is loaded into a running device."""

import re
from typing import Any, NoReturn

from microrpc.dtypes import DType
from microrpc.elf.c_types import CType
from microrpc.elf.interface import ENTRY_PREFIX, THUNK_PREFIX, Interface
from microrpc.errors import FunctionNotFound as _FunctionNotFound
from microrpc.options import check_at_least
from microrpc.program.c_function import CFunction
from microrpc.program.encoding import Encoder
from microrpc.program.layout import dtype_of, innermost
from microrpc.program.owner import Owner
from microrpc.program.values import Struct, Variable
from microrpc.text import suggest

_BASIC = {
    **{
        f"{u}int{n}_t": CType("int", f"{u}int{n}_t", n // 8, not u)
        for u in ("", "u")
        for n in (8, 16, 32, 64)
    },
    "int": CType("int", "int", 4, True),
    "unsigned": CType("int", "unsigned", 4),
    "char": CType("int", "char", 1),
    "bool": CType("bool", "bool", 1),
    "float": CType("float", "float", 4),
    "double": CType("float", "double", 8),
    "void": CType("void", "void"),
}


class FunctionNotFound(_FunctionNotFound, AttributeError, KeyError):
    """So that `hasattr` and mappings' users work too. A traceback shows the name to catch."""

    __str__ = _FunctionNotFound.__str__


class Module:
    """Its C functions, globals and enum constants are its attributes, and `module["name"]`.

    Get one from `Session.load_module`: the constructor is private. Its memory returns at
    `unload()`, or once nothing refers to it or into it.
    """

    __slots__ = ("_home", "_interface", "_made", "_name", "_symbols")

    def __init__(
        self, name: str, interface: Interface, home: Owner, symbols: dict[str, int], /
    ) -> None:
        self._name = name
        self._interface = interface
        self._home = home
        self._symbols = symbols
        self._made: dict[str, object] = {}
        """The enum constants, and each function and global once it has been asked for."""
        for ctype in interface.types.values():
            self._made.update(ctype.values)

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            with self._home.remote.lock:
                self._made[name] = self._make(name)
        return self._made[name]

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __setattr__(self, name: str, value: object) -> None:
        if name not in Module.__slots__:
            raise AttributeError(f"to set a global, write module.{name}.value = ...")
        super().__setattr__(name, value)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a module cannot be pickled or copied. Load it again.")

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __dir__(self) -> list[str]:
        return [*self._names(), "dtype", "new", "unload"]

    def __repr__(self) -> str:
        return f"<module {self._name} on remote[{self._home.remote.index}]>"

    def _names(self) -> list[str]:
        symbols = self._symbols
        variables = [
            n for n in self._interface.variables if n in symbols or ENTRY_PREFIX + n in symbols
        ]
        return list(dict.fromkeys([*self._interface.functions, *variables, *self._made]))

    def _make(self, name: str) -> CFunction | Variable:
        interface, home, symbols = self._interface, self._home, self._symbols
        if name not in self._names():
            raise FunctionNotFound(
                f"module {self._name} has no function or global {name!r}."
                f"{suggest(str(name), self._names())}"
                " It offers what functions= names, or by default all that is not static."
            )
        address = symbols.get(name, 0)
        # Several files may have a static of that name.
        if entry := symbols.get(ENTRY_PREFIX + name):
            address = int.from_bytes(home.read(entry, interface.pointer_size), "little")
        if prototype := interface.functions.get(name):
            thunk = symbols.get(THUNK_PREFIX + name, 0)
            return CFunction(home.remote, prototype, interface.pointer_size, home, thunk, address)
        variable = interface.variables[name]
        return Variable(variable.type, home, address, variable.const)

    def new(self, name: str, extra: int = 0, /, **fields: object) -> Any:
        """A zeroed value on the device, of a struct, union or typedef, with these fields set.

        `name` may end in `*` or `[N]`; such a value, or a number, has `.value`. `extra` is bytes to
        add, for a struct that ends in an array longer than declared.
        """
        ctype, remote = self._type(name), self._home.remote
        if not ctype.size:
            raise TypeError(f"the size of {ctype} is not known: none of the sources defines it")
        with remote.lock:
            self._home.check()
            encoder = Encoder(remote, bytearray(ctype.size + check_at_least("extra", extra, 0)))
            if ctype.is_record:
                encoder.put(ctype, 0, fields, str(ctype))
            elif fields.keys() - {"value"}:
                raise TypeError(f"{ctype} has no fields. Give value=.")
            elif fields:
                encoder.put(ctype, 0, fields["value"], str(ctype))
            owner, address = Owner.allocate(
                remote, len(encoder.data), innermost(ctype).alignment, str(ctype)
            )
            owner.write(address, bytes(encoder.data))
            owner.keep(address, encoder.kept)
        return (Struct if ctype.is_record else Variable)(ctype, owner, address)

    def dtype(self, name: str, /) -> DType:
        """The NumPy dtype that has a C type's layout on this device."""
        return dtype_of(self._type(name))

    def unload(self) -> None:
        """Return its memory now. Its functions, its globals and pointers into it go stale."""
        with self._home.remote.lock:
            self._home.remote.loaded_code.pop(self._home, None)
            self._home.tensor.free()
            self._home.kept.clear()

    def _type(self, text: str) -> CType:
        found = re.fullmatch(
            r"\s*(?:(?:struct|union|enum)\s+)?(\w+)\s*(\**)\s*(?:\[([1-9]\d{0,8})\])?\s*", text
        )
        size = self._interface.pointer_size
        types = _BASIC | {"size_t": CType("int", "size_t", size)} | self._interface.types
        if not found or found[1] not in types:
            raise ValueError(
                f"module {self._name} has no type {text!r}.{suggest(text, types)} The compiler"
                " describes only the types that the code uses."
            )
        ctype = types[found[1]]
        if not ctype.size and ctype.is_record:
            ctype = types.get(ctype.name, ctype)  # complete in another file
        for _ in found[2]:
            ctype = CType("pointer", size=size, target=ctype)
        if length := int(found[3] or 0):
            ctype = CType("array", size=length * ctype.size, target=ctype, length=length)
        return ctype
