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
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from microrpc.errors import BuildError
from microrpc.paths import cache_folder
from microrpc.toolchain.compilers import Compiler

# Variables through which a compiler finds headers or libraries.
_ENVIRONMENT = ("CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "SDKROOT")


@dataclass(frozen=True)
class Object:
    path: Path
    content: str
    """A digest of the source and its headers, wherever they lie."""
    inputs: dict[str, str | None]
    """The digest of each file that it depends on; None for one that must not exist."""


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def file_digest(path: str | Path) -> str | None:
    try:
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest()[:32]
    except OSError:
        return None


def compile_object(
    compiler: Compiler, source: Path, flags: Sequence[str], name: str = ""
) -> Object:
    """Runs the compiler only if the source, a header that it read, or a flag has changed."""
    record = _folder("objects") / f"{_key(compiler, flags, source, file_digest(source))}.json"
    with contextlib.suppress(OSError, ValueError):
        inputs = json.loads(record.read_text("utf-8"))
        if _unchanged(inputs):
            found = _object_for(record, inputs)
            if found.path.exists():
                return found

    while True:
        with _scratch() as scratch:
            began = _file_system_time(scratch)
            output, rules = scratch / "object.o", scratch / "object.d"
            arguments = ["-c", str(source), "-o", str(output)]
            arguments += ["-MMD", "-MT", "o", "-MF", str(rules)]
            compiler.run([*flags, *arguments], f"compiling {name or source.name}")

            read = [source, *_prerequisites(rules)]
            inputs = {str(path): file_digest(path) for path in _with_rivals(read, flags)}
            inputs |= {str(path): file_digest(path) for path in _embedded(read, flags)}
            if any(began < path.stat().st_mtime_ns <= time.time_ns() for path in read):
                continue  # saved during the build, so the digests may not be of what was compiled
            made = _object_for(record, inputs)
            os.replace(output, made.path)
            rules.write_text(json.dumps(inputs), "utf-8")
            os.replace(rules, record)
            return made


def link_elf(compiler: Compiler, name: str, objects: Sequence[Path], flags: Sequence[str]) -> Path:
    paths = [str(path) for path in objects]
    files_in_flags = [file_digest(flag) for flag in flags]  # the linker script, a library
    image = _folder("images") / _key(compiler, flags, paths, files_in_flags) / f"{name}.elf"
    if not image.exists():
        with _scratch() as scratch:
            compiler.run([*paths, *flags, "-o", str(scratch / image.name)], f"linking {name}")
            image.parent.mkdir(exist_ok=True)
            if not image.exists():  # another process may have won, and be running it by now
                os.replace(scratch / image.name, image)
    return image


def recall(compiler: Compiler, key: object) -> Any:
    """What `remember` was given under this key, or None if one of its inputs has changed."""
    with contextlib.suppress(OSError, ValueError):
        inputs, value = json.loads((_folder("results") / _key(compiler, (), key)).read_bytes())
        return value if _unchanged(inputs) else None
    return None


def remember(compiler: Compiler, key: object, inputs: dict[str, str | None], value: object) -> None:
    _write(_folder("results") / _key(compiler, (), key), json.dumps([inputs, value]).encode())


def store_text(text: str, suffix: str) -> Path:
    """A file that holds generated text, named by its content."""
    path = _folder("generated") / f"{digest(text)}{suffix}"
    if not path.exists():
        _write(path, text.encode())
    return path


def store_files(kind: str, files: dict[str, bytes]) -> Path:
    """A folder that holds these files, at their relative paths, named by their content."""
    contents = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    folder = f"{kind}/{digest(contents)}"
    for name, data in files.items():
        inside, _, file = f"{folder}/{name}".rpartition("/")
        if not (path := _folder(inside) / file).exists():
            _write(path, data)
    return _folder(folder)


def write_beside(image: Path, suffix: str, data: bytes) -> None:
    _write(image.with_suffix(suffix), data)


def _write(path: Path, data: bytes) -> None:
    with _scratch() as scratch:
        (scratch / "file").write_bytes(data)
        os.replace(scratch / "file", path)


def _unchanged(inputs: dict[str, str | None]) -> bool:
    return all(file_digest(path) == known for path, known in inputs.items())


def convert_elf(compiler: Compiler, elf: Path, form: str, suffix: str) -> Path:
    """The image in one of objcopy's forms, beside the ELF file."""
    output = elf.with_suffix(suffix)
    if not output.exists():
        with _scratch() as scratch:
            compiler.convert(elf, form, scratch / output.name)
            os.replace(scratch / output.name, output)
    return output


def remember_build(build_id: str, elf: Path) -> None:
    if find_build(build_id) != elf:
        _write(_folder("builds") / build_id, os.fsencode(elf))


def find_build(build_id: str) -> Path | None:
    """The image with this id, if it was built here. The id comes from a device."""
    if re.fullmatch("[0-9a-f]{16}", build_id):
        with contextlib.suppress(OSError):
            elf = Path(os.fsdecode((cache_folder() / "builds" / build_id).read_bytes()))
            return elf if elf.is_file() else None
    return None


def _key(compiler: Compiler, flags: Sequence[str], *more: object) -> str:
    environment = [os.environ.get(name) for name in _ENVIRONMENT]
    return digest(compiler.command, compiler.identity, environment, list(flags), *more)


def _object_for(record: Path, inputs: dict[str, str | None]) -> Object:
    content = digest([known for known in inputs.values() if known])
    return Object(record.with_name(f"{digest(record.stem, inputs)}.o"), content, inputs)


def _prerequisites(rules: Path) -> list[Path]:
    """The files in a Make rule, as compilers write it."""
    text = os.fsdecode(rules.read_bytes()).partition(":")[2] if rules.exists() else ""
    words = re.findall(r"(?:\\[ #]|\S)+", re.sub(r"\\\r?\n", " ", text))
    return [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words]


def _with_rivals(read: list[Path], flags: Sequence[str]) -> list[Path]:
    """The files that were read, and the places where a new header would hide one of them."""
    searched = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    folders = list(dict.fromkeys([path.parent for path in read] + searched))
    names = dict.fromkeys(
        path.relative_to(folder)
        for path in read[1:]
        for folder in searched
        if path.is_relative_to(folder)
    )
    return read + [folder / name for name in names for folder in folders]


def _embedded(read: list[Path], flags: Sequence[str]) -> list[Path]:
    """Where the assembler may have found files, which the compiler does not report."""
    folders = [Path.cwd(), *(Path(flag[2:]) for flag in flags if flag.startswith("-I"))]
    directive = re.compile(rb'\.(?:incbin|include)\s+\\?"([^"\\\0]+)')
    names = [name for path in read for name in directive.findall(path.read_bytes())]
    return [folder / os.fsdecode(name) for name in names for folder in folders]


def _file_system_time(new_folder: Path) -> int:
    return new_folder.stat().st_mtime_ns


def _folder(name: str) -> Path:
    folder = cache_folder() / name
    with _explaining_failure():
        folder.mkdir(parents=True, exist_ok=True)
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
