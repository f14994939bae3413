"""C on a running device, by name."""

from pathlib import Path
from typing import Any, NoReturn

from microrpc.cpu import Abi
from microrpc.device.allocator import Allocation, Lifetime
from microrpc.device.capabilities import Service
from microrpc.device.entry import Entry
from microrpc.device.remote import Remote
from microrpc.device.tensor import Tensor
from microrpc.dtypes import DType
from microrpc.elf.c_types import VOID, CType, Field
from microrpc.elf.interface import ENTRY_PREFIX, THUNK_PREFIX, Interface
from microrpc.elf.type_names import parse_type
from microrpc.errors import FunctionNotFound as _FunctionNotFound
from microrpc.errors import RemoteError
from microrpc.options import check_integer
from microrpc.program.conversion import dtype_of
from microrpc.program.encoding import Encoder, write_encoded
from microrpc.program.function import Function
from microrpc.program.reference import Ref, pointee, ref_of
from microrpc.program.values import Pointer, Struct, Variable
from microrpc.text import suggest
from microrpc.toolchain.linker import read_module

_BYTE = {"char": CType("int", "char", 1)}  # to `new` and `dtype`, alike on every board
_VOID_POINTER = CType("pointer", target=VOID)
# C that has these names keeps them as attributes, as it did before Module had them.
_YIELDING = ("cast", "elf")


class FunctionNotFound(_FunctionNotFound, AttributeError, KeyError):
    """So that `hasattr` and mappings' users work too. A traceback shows the name to catch."""

    __str__ = _FunctionNotFound.__str__


class Module:
    """C on a device. Its functions, globals and enum constants are its attributes.

    `module["name"]` reaches any name. Get one from `Session.load_module`: the constructor is
    private. Its memory returns at `unload()`, or once nothing refers to it or into it.
    """

    __slots__ = ("_allocation", "_elf", "_interface", "_made", "_name", "_remote", "_symbols")

    def __init__(
        self, remote: Remote, name: str, interface: Interface, loaded: Allocation | None = None, /
    ) -> None:
        """Unless it is `loaded`, it is part of the firmware, whose table has its functions."""
        self._remote, self._name, self._interface = remote, name, interface
        self._allocation, self._elf = loaded, remote.loaded_code[loaded] if loaded else None
        self._symbols = read_module(self._elf)[0].symbols if self._elf else {}
        enums = (ctype.values.items() for ctype in interface.types.values())
        self._made: dict[str, object] = {name: value for items in enums for name, value in items}
        """The enum constants, and each function and global once it has been asked for."""

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            with self._remote.lock:
                self._made[name] = self._make(name)
        return self._made[name]

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in _YIELDING and name in self else super().__getattribute__(name)

    __getattr__ = __getitem__

    def __setattr__(self, name: str, value: object) -> None:
        if name not in Module.__slots__:
            raise AttributeError(f"to set a global, write module.{name}.value = ...")
        super().__setattr__(name, value)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a module cannot be pickled or copied. Load it again.")

    def __contains__(self, name: object) -> bool:
        return name in self._interface.functions or name in self._names()

    def __dir__(self) -> list[str]:
        return list({*self._names(), *_YIELDING, "dtype", "new", "unload"})

    def __repr__(self) -> str:
        return f"<module {self._name} on remote[{self._remote.index}]>"

    @property
    def elf(self) -> Path | None:
        """The path of its ELF file, linked at its load address, for a debugger or objdump."""
        return self._elf

    def new(self, name: str, extra: int = 0, /, **fields: object) -> Any:
        """A zeroed value on the device, of a struct, union or typedef, with these fields set.

        `name` may end in `*` or `[N]`; such a value, or a number, has `.value`. `extra` is bytes to
        add, for a struct that ends in an array longer than declared.
        """
        ctype, remote = self._type(name), self._remote
        if not ctype.size:
            raise TypeError(f"the size of {ctype} is not known: none of the sources defines it")
        # Any other value is encoded as a struct whose only field is `value`.
        boxed = CType("struct", str(ctype), ctype.size, fields=[Field("value", ctype, 0, 0)])
        size = ctype.size + (extra := check_integer("extra", extra, 0))
        with remote.lock:
            self._home.check()
            data = Encoder(remote).encode(ctype if ctype.is_record else boxed, fields, name, extra)
            room = remote.allocator().allocate(size, str(ctype), ctype.innermost.alignment)
            write_encoded(ref := Ref(ctype, remote, room.address, room), data)
        return Struct(ref) if ctype.is_record else Variable(ref)

    def cast(self, type: str, address: object) -> Pointer:
        """A pointer of a type that is spelled as in C: `cast("volatile uint32_t *", 0x40020014)`.

        `address` is a number, or a pointer, struct, global or tensor. Where it lies in a tensor, a
        module or a value from `new`, the pointer keeps that alive, and cannot leave it.
        """
        ctype, remote = self._type(type, {}), self._remote
        if ctype.kind != "pointer":
            raise TypeError(f"cast needs the type of a pointer, such as '{ctype} *', not {type!r}")
        with remote.lock:
            self._home.check()
            if (old := ref_of(address)) or isinstance(address, Tensor):
                found = Encoder(remote).pointer(_VOID_POINTER, address, "the address", "")
                assert isinstance(found, tuple)
                at, owner = found
            else:
                at = check_integer("address", address, 0)
                remote.pack_addresses(at)  # which refuses one that is too large
                owner = next((a for a in remote.allocations() if a.holds(at, 1)), None)
            ref = pointee(ctype, remote, at, [owner or remote.epoch])
            if not remote.capabilities.word_access and not ref.in_region(1):
                problem = f"this firmware reads {at:#x} by bytes, which is wrong for a register"
                raise RemoteError(f"{problem}. Flash the board again.")
            return Pointer(ref._replace(cast_from=old and (old.cast_from or old)))

    def dtype(self, name: str, /) -> DType:
        """The NumPy dtype that has a C type's layout on this device."""
        return dtype_of(self._type(name))

    def unload(self) -> None:
        """Return its memory now. Its functions, its globals and pointers into it go stale."""
        with self._remote.lock:
            if self._allocation:
                self._allocation.end("unload()")

    @property
    def _home(self) -> Lifetime:
        return self._allocation or self._remote.epoch

    def _names(self) -> list[str]:
        symbols, variables = self._symbols, self._interface.variables
        kept = (name for name in variables if name in symbols or ENTRY_PREFIX + name in symbols)
        return list(dict.fromkeys([*self._interface.functions, *kept, *self._made]))

    def _make(self, name: str) -> Function | Variable:
        interface, remote, symbols = self._interface, self._remote, self._symbols
        if name not in self:
            raise FunctionNotFound(
                f"module {self._name} has no function or global {name!r}."
                f"{suggest(str(name), self._names())}"
                " It offers what functions= names, or by default all that is not static."
            )
        address, home = symbols.get(name, 0), self._home
        if at := symbols.get(ENTRY_PREFIX + name):  # several files may have a static of that name
            address = Ref(CType("pointer", size=interface.pointer_size), remote, at, home).number()
        ref = Ref(CType("function"), remote, address, home, home.holds(address))
        if variable := interface.variables.get(name):
            return Variable(ref._replace(type=variable.type, const=variable.const))
        row = Service.INVOKE if self._allocation else name
        thunk = symbols.get(THUNK_PREFIX + name, 0)
        entry = Entry(remote, row, name, code=self._allocation, thunk=thunk)
        return Function(interface.functions[name], entry, ref if ref.address else None)

    def _type(self, text: str, more: dict[str, CType] = _BYTE) -> CType:
        abi = Abi.parse(self._remote.info.abi)
        assert abi  # or nothing could have been compiled for it
        named = self._interface.types | more
        return parse_type(text, named, abi.family.sizes, f"module {self._name}")
