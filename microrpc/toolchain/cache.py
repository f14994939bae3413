"""Compile and link through a cache that is keyed by content.

An entry is made in a scratch folder and then renamed, so that several processes may build at
once with no lock, and a build that is killed leaves nothing that passes for an entry.
"""

import contextlib
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from microrpc.errors import BuildError
from microrpc.paths import cache_folder
from microrpc.toolchain.compilers import Compiler

# Variables through which a compiler finds headers or libraries.
_ENVIRONMENT = ("CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "SDKROOT")

Inputs = dict[str, str | None]
"""The digest of each file that a result depends on; None for one that must not exist."""


class Object(NamedTuple):
    path: Path
    inputs: Inputs
    content: str
    """A digest of the source and its headers, wherever they lie."""


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def file_digest(path: str | Path) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]
    except OSError:
        return None


def compile_object(
    compiler: Compiler, source: Path, flags: Sequence[str], name: str = ""
) -> Object:
    """Runs the compiler only if the source, a header that it read, or a flag has changed."""
    key = list(flags), source, file_digest(source)
    if (known := recall(compiler, key)) and is_whole(known[0]):
        return Object(Path(known[0]), *known[1:])
    while True:
        with _scratch() as scratch:
            began = scratch.stat().st_mtime_ns  # by the file system's clock
            output, rules = scratch / "object.o", scratch / "object.d"
            arguments = ["-c", str(source), "-o", str(output)]
            arguments += ["-MMD", "-MT", "o", "-MF", str(rules)]
            compiler.run([*flags, *arguments], f"compiling {name or source.name}")

            read = [source, *_prerequisites(rules)]
            paths = _with_rivals(read, flags) + _embedded(read, flags)
            inputs = {str(path): file_digest(path) for path in paths}
            if any(began < path.stat().st_mtime_ns <= time.time_ns() for path in read):
                continue  # saved during the build, so the digests may not be of what was compiled
            path = _folder("objects") / f"{_key(compiler, key, inputs)}.o"
            os.replace(output, path)
            made = Object(path, inputs, digest([known for known in inputs.values() if known]))
            remember(compiler, key, inputs, made)
            return made


def link_elf(compiler: Compiler, name: str, objects: Sequence[Path], flags: Sequence[str]) -> Path:
    arguments = [*map(str, objects), *flags]
    files_in_flags = [file_digest(flag) for flag in flags]  # the linker script, a library
    elf = _folder(f"images/{_key(compiler, arguments, files_in_flags)}") / f"{name}.elf"
    return make_once(elf, lambda new: compiler.run([*arguments, "-o", str(new)], f"linking {name}"))


def is_whole(path: str | Path) -> bool:
    """After a power cut, a file that was renamed into place may be there, but empty."""
    return os.path.exists(path) and os.path.getsize(path) > 0


def make_once(path: Path, make: Callable[[Path], object]) -> Path:
    """Unless the file is there, have `make` write it under a scratch name."""
    if not is_whole(path):
        with _scratch() as scratch:
            make(scratch / path.name)
            if not is_whole(path):  # another process may have won, and be running it by now
                os.replace(scratch / path.name, path)
    return path


def recall(compiler: Compiler, key: object) -> Any:
    """What `remember` was given under this key, or None if one of its inputs has changed."""
    with contextlib.suppress(OSError, ValueError):
        inputs, value = json.loads((_folder("results") / _key(compiler, key)).read_bytes())
        return value if all(file_digest(path) == known for path, known in inputs.items()) else None
    return None


def remember(compiler: Compiler, key: object, inputs: Inputs, value: object) -> None:
    text = json.dumps([inputs, value], default=str)
    _write(_folder("results") / _key(compiler, key), text.encode())


def store_text(text: str, suffix: str) -> Path:
    """A file that holds generated text, named by its content."""
    path = _folder("generated") / f"{digest(text)}{suffix}"
    return make_once(path, lambda new: new.write_bytes(text.encode()))


def store_files(kind: str, files: dict[str, bytes]) -> Path:
    """A folder that holds these files, at their relative paths, named by their content."""
    contents = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    folder = f"{kind}/{digest(contents)}"
    for name, data in files.items():
        inside, _, file = f"{folder}/{name}".rpartition("/")
        make_once(_folder(inside) / file, partial(Path.write_bytes, data=data))
    return _folder(folder)


def _write(path: Path, data: bytes) -> None:
    with _scratch() as scratch:
        (scratch / "file").write_bytes(data)
        os.replace(scratch / "file", path)


def remember_build(build_id: str, elf: Path) -> None:
    if find_build(build_id) != elf:
        _write(_folder("builds") / build_id, os.fsencode(elf))


def find_build(build_id: str) -> Path | None:
    """The ELF file with this id, if it was built here. The id comes from a device."""
    if re.fullmatch("[0-9a-f]{16}", build_id):
        with contextlib.suppress(OSError):
            elf = Path(os.fsdecode((cache_folder() / "builds" / build_id).read_bytes()))
            return elf if elf.is_file() else None
    return None


def _key(compiler: Compiler, *more: object) -> str:
    environment = [os.environ.get(name) for name in _ENVIRONMENT]
    return digest(compiler.command, compiler.identity, environment, *more)


def _prerequisites(rules: Path) -> list[Path]:
    """The files in a Make rule, as compilers write it."""
    text = os.fsdecode(rules.read_bytes()).partition(":")[2] if rules.exists() else ""
    words = re.findall(r"(?:\\[ #]|\S)+", re.sub(r"\\\r?\n", " ", text))
    return [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words]


def _with_rivals(read: list[Path], flags: Sequence[str]) -> list[Path]:
    """The files that were read, and the places where a new header would hide one of them."""
    searched = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    folders = list(dict.fromkeys([path.parent for path in read] + searched))
    found = ((path, folder) for path in read[1:] for folder in searched)
    names = dict.fromkeys(path.relative_to(at) for path, at in found if path.is_relative_to(at))
    return read + [folder / name for name in names for folder in folders]


def _embedded(read: list[Path], flags: Sequence[str]) -> list[Path]:
    """Where the assembler may have found files, which the compiler does not report."""
    folders = [Path.cwd(), *(Path(flag[2:]) for flag in flags if flag.startswith("-I"))]
    directive = re.compile(rb'\.(?:incbin|include)\s+\\?"([^"\\\0]+)')
    names = [name for path in read for name in directive.findall(path.read_bytes())]
    return [folder / os.fsdecode(name) for name in names for folder in folders]


def _folder(name: str) -> Path:
    with _explaining_failure():
        (folder := cache_folder() / name).mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with _explaining_failure(), tempfile.TemporaryDirectory(dir=_folder("scratch")) as folder:
        yield Path(folder)


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BuildError(
            f"cannot use the build cache in {cache_folder()}: {error}. Set MICRORPC_CACHE to a"
            " folder that you can write to."
        ) from error
