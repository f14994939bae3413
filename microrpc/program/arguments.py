"""Check one call's arguments against its prototype, before anything is sent, and pack them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from microrpc.device.allocator import Allocation
from microrpc.device.lifetime import Lifetime
from microrpc.device.remote import Remote
from microrpc.device.tensor import Tensor, locate_tensor
from microrpc.dtypes import DType, dtype_code
from microrpc.elf.c_types import CType, Declared, Prototype
from microrpc.program.arrays import check_tensor, tensor_array
from microrpc.program.encoding import Encoder, Value
from microrpc.program.layout import same_type
from microrpc.program.lifetimes import Watch, keep_alive
from microrpc.program.reference import Ref
from microrpc.program.scalars import encode_number
from microrpc.program.staging import HostData, Stage, check_apart
from microrpc.program.values import Pointer, Struct, follow
from microrpc.protocol.job import Span
from microrpc.protocol.messages import varint
from microrpc.text import suggest

T = TypeVar("T")


class InPlace(NamedTuple):
    """For a pointer: memory that stays on the device, with copies to make around the call."""

    allocation: Allocation
    writes: Sequence[Span] = ()
    reads: Sequence[Span] = ()


def in_order(prototype: Prototype, args: Sequence[T], kwargs: Mapping[str, T]) -> Sequence[T]:
    """One value for each parameter, whether it was given by position or by name."""
    wanted, given = len(prototype.parameters), len(args) + len(kwargs)
    if given == wanted and not kwargs:
        return args
    names = [parameter.name for parameter in prototype.parameters]
    for name in kwargs:
        if name not in names:
            raise TypeError(f"{prototype} has no parameter {name!r}.{suggest(name, names)}")
        if name in names[: len(args)]:
            raise TypeError(f"{prototype} got {name!r} both by position and by name")
    missing = [name for name in names[len(args) :] if name not in kwargs]
    if missing or given != wanted:
        message = (
            f"{prototype} takes {wanted} argument{'' if wanted == 1 else 's'}, but got {given}"
        )
        if missing:
            message += f". It lacks {', '.join(map(repr, missing))}"
        if clash := {
            "call_timeout",
            "number",
            "repeat",
            "min_repeat_ms",
            "restore_arrays",
        }.intersection(missing):
            message += f". Give {min(clash)!r} by position where it is also an option's name"
        raise TypeError(message)
    return [*args, *(kwargs[name] for name in names[len(args) :])]


class Arguments:
    """Checks them as it is made. Then `pack`, make the call, and `conclude`."""

    def __init__(self, remote: Remote, prototype: Prototype, values: Sequence[object]) -> None:
        self._remote, self._prototype = remote, prototype
        self._encoder = Encoder(remote)
        self._given: list[Lifetime] = []
        """The device memory among them."""
        self._watches: list[Watch] = []
        self._returned: Ref | None = None
        self.in_place: list[InPlace] = []
        self._parts = [
            self._check(*pair) for pair in zip(prototype.parameters, values, strict=True)
        ]

        self.host_data = list(self._encoder.host_data.values())
        self.known_size = sum(len(part) for part in self._parts if isinstance(part, bytes))
        lent = [
            (part, p.type)
            for part, p in zip(self._parts, prototype.parameters, strict=True)
            if isinstance(part, HostData)
        ]
        check_apart(prototype.name, [data for data, _ in lent])

        result, given = prototype.result.type, self._given
        self.alone = bool(
            result.kind == "pointer"
            or result.is_record
            or self.in_place
            or any(ctype.kind != "tensor" for _, ctype in lent)
            # A struct may be left pointing into other memory, or no longer doing so.
            or (self._watches and (len(given) > 1 or given[0].kept))
        )
        """Whether it shares no batch: it has pointers to follow, or lends an array with no size."""

    def _check(self, parameter: Declared, value: object) -> bytes | HostData:
        ctype, name = parameter.type, repr(parameter.name)
        what = f"argument {name} of {self._prototype.name}"
        if ctype.kind == "tensor":
            return self._check_tensor(ctype, value, what, name)
        if ctype.kind == "bytes":
            if not isinstance(value, bytes | bytearray | memoryview):
                raise TypeError(f"{what} must be bytes, not {type(value).__name__}")
            return varint(len(raw := bytes(value))) + raw
        if ctype.is_record:  # which travels as the address of a copy
            if not (isinstance(value, Value) and same_type(ctype, value._ref.type)):
                data = self._encoder.encode(ctype, value, what)
                data.name, data.alignment = name, ctype.alignment
                return self._encoder.lend(data)
            ctype = CType("pointer", target=ctype, to_const=True)
        elif ctype.kind != "pointer":
            return encode_number(ctype, value, what)

        if isinstance(value, InPlace):
            self.in_place.append(value)
            return self._remote.pack_addresses(value.allocation.address)
        found = self._encoder.pointer(ctype, value, what, name)
        if isinstance(found, HostData):
            return found
        if found[1]:
            self._given.append(found[1])
        if isinstance(value, Value) and not ctype.to_const:
            self._watches += Watch.of(value._ref)
        return self._remote.pack_addresses(found[0])

    def _check_tensor(self, ctype: CType, value: object, what: str, name: str) -> bytes | HostData:
        if isinstance(value, Tensor):
            allocation, address = locate_tensor(value, self._remote, what)
            check_tensor(ctype, value.shape, value.dtype, what)
            self._given.append(allocation)
            return _pack_tensor(allocation, address, value.shape, value.dtype)
        array, dtype = tensor_array(ctype, value, what)
        is_output = not ctype.to_const
        return self._encoder.lend(HostData(name, array, dtype, 0, is_output, is_output))

    def pack(self, stage: Stage, call: int) -> bytes:
        """Put its host data on the stage, as that of the batch's call number `call`."""
        remote, result = self._remote, self._prototype.result.type
        packed = b"".join(
            part if isinstance(part, bytes) else self._pack_data(p.type, part, stage, call)
            for p, part in zip(self._prototype.parameters, self._parts, strict=True)
        )
        if not result.is_record:
            return packed
        room = remote.allocator().allocate(result.size, str(result), result.alignment)
        self._returned = Ref(result, remote, room.address, room)
        self._given.append(room)
        self._watches += Watch.of(self._returned)
        return remote.pack_addresses(room.address) + packed

    def _pack_data(self, ctype: CType, data: HostData, stage: Stage, call: int) -> bytes:
        copy = stage.place(data, call)
        if ctype.kind == "tensor":
            return _pack_tensor(copy, copy.address, data.array.shape, data.dtype)
        return self._remote.pack_addresses(copy.address)

    def reads(self) -> list[Span]:
        """What to fetch along with a call that goes `alone`."""
        spans = [span for watch in self._watches for span in watch.reads()]
        return spans + [span for argument in self.in_place for span in argument.reads]

    def conclude(self, stage: Stage, home: Lifetime, result: Any) -> Any:
        """After a call that went `alone`: keep what C now points into, and return the result.

        `home` owns what C points to of its own: the function's module, or else the firmware.
        """
        ctype = self._prototype.result.type
        given = [*self._given, *stage.allocations]
        kept = [inner for owner in given for inner in owner.kept.values()]
        if ctype.kind == "pointer" and result is not None:
            result = follow(ctype, self._remote, result, given + kept, home, as_text=True)
            if isinstance(result, Pointer) and given and result._ref.owner is home:
                self._watches += Watch.of(result._ref)  # C made it, perhaps around an argument
        keep_alive(self._watches, [*given, home], follow=bool(self.host_data) or len(given) > 1)
        return Struct(self._returned) if self._returned else result

    def release(self) -> None:
        """Let go of its device memory, which a traceback would otherwise keep."""
        self._given, self._watches, self._returned = [], [], None


def _pack_tensor(within: Allocation, address: int, shape: tuple[int, ...], dtype: DType) -> bytes:
    space, offset, _, _ = within.span(address - within.address, 0, None)
    header = varint(space) + varint(offset) + bytes([dtype_code(dtype), len(shape)])
    return header + b"".join(map(varint, shape))
