"""`Session.load_model`: compile, find room, and load; or find the model in flash."""

import os
from functools import partial
from pathlib import Path

from microrpc.device.device import Device
from microrpc.device.remote import Remote
from microrpc.elf.interface import THUNK_PREFIX
from microrpc.errors import ModelError, OutOfMemory
from microrpc.model.bundle import Bundle
from microrpc.model.compiler import OWN_PREFIX, open_model
from microrpc.model.custom import Ops
from microrpc.model.entry import Entry
from microrpc.model.flash import read_manifest
from microrpc.model.manifest import Manifest
from microrpc.model.model import Model
from microrpc.program.loader import first_site, load_compiled, measure_module, require_loader
from microrpc.program.module import Module
from microrpc.program.owner import Owner
from microrpc.text import printable
from microrpc.toolchain.compiled import compile_sources
from microrpc.toolchain.compilers import compiler_for
from microrpc.toolchain.options import PathLike, Sources


class ModelTooLarge(ModelError, OutOfMemory):
    """It is both, and a caller may look for either."""


def load(remote: Remote, path: PathLike | None, ops: Ops | None) -> Model:
    if not isinstance(path, str | os.PathLike | None):
        raise TypeError(f"a model is the path of its file, not {type(path).__name__}")
    with remote.lock:
        remote.ready()
        if path is None:
            if ops:
                raise ValueError("the model in flash has its kernels already: give ops with a path")
            manifest = read_manifest(remote)
            try:
                arena = _allocate_arena(remote, manifest)
            except OutOfMemory as error:
                raise _too_large(remote, manifest, "the rest is in flash", 0) from error
            return Model(manifest, arena, _entry(manifest, arena, ".layers"))

        require_loader(remote)
        admit = partial(_admit, remote, remote.allocator(remote.default_device()).total_bytes)
        generate = open_model(Path(path), ops, lambda: compiler_for(remote.info.abi), admit)
        bundle = generate(OWN_PREFIX)
        manifest = bundle.manifest
        module, arena = _place(remote, bundle)
        thunk = module._symbols[f"{THUNK_PREFIX}{manifest.prefix}_run_layers"]
        return Model(manifest, arena, _entry(manifest, arena, ".invoke", thunk), module, generate)


def _entry(manifest: Manifest, arena: Owner, listed_as: str, *thunk: int) -> Entry:
    return Entry(arena.remote, printable(manifest.name), listed_as, [*thunk, arena.start])


def _admit(remote: Remote, total: int, manifest: Manifest) -> None:
    """Spare a hopeless model a long compile."""
    if (size := manifest.constant_bytes) > total:
        raise _too_large(remote, manifest, f"{size:,} B of constants before its code", size)


def _place(remote: Remote, bundle: Bundle) -> tuple[Module, Owner]:
    manifest, folder = bundle.manifest, bundle.unpack()
    sources = Sources.check(
        [folder / name for name in manifest.sources],
        [f"{manifest.prefix}_run_layers"],
        (),
        [folder / name for name in manifest.include],
        None,
        (),
    )
    compiled = compile_sources(compiler_for(remote.info.abi), sources, in_flash=False)
    arena = None
    try:
        arena = _allocate_arena(remote, manifest)
        return load_compiled(remote, compiled, printable(manifest.name), None), arena
    except BaseException as error:
        if arena:
            arena.tensor.free()
        if not isinstance(error, OutOfMemory):
            raise
        size = measure_module(compiled, *first_site(remote)).size
        raise _too_large(remote, manifest, f"{size:,} B of code and constants", size) from error


def _allocate_arena(remote: Remote, manifest: Manifest) -> Owner:
    holder = f"the arena of {printable(manifest.name)}"
    return Owner.allocate(remote, manifest.arena_bytes, 0, holder)[0]


def _too_large(remote: Remote, manifest: Manifest, what: str, size: int) -> ModelError:
    device = Device(remote, remote.default_device())
    arena, free, total = manifest.arena_bytes, device.free_bytes, device.total_bytes
    if arena + size <= total:
        advice = "Free tensors, modules or other models; it needs its memory in two pieces."
    elif arena <= total:
        advice = "In flash it needs the arena alone: microrpc flash BOARD --model FILE"
    else:
        advice = "It needs a board with more RAM."
    return ModelTooLarge(
        f"{manifest.name!r} needs {arena + size:,} B of RAM, and {device} has {free:,} B available,"
        f" of {total:,}. That is an arena of {arena:,} B, and {what}. {advice}"
    )
