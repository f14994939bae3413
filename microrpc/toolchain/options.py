"""The options that `build` and `load_module` share, checked and made into compiler flags."""

import os
import re
import string
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from microrpc.errors import BuildError
from microrpc.paths import FIRMWARE
from microrpc.text import some_of
from microrpc.toolchain.compilers import Compiler

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

FLAGS = (
    *("-O2", "-g", "-gdwarf-4", "-ffunction-sections", "-fdata-sections"),
    "-ffp-contract=off",  # so that float results are the same on every board, and as NumPy's
    "-fno-delete-null-pointer-checks",  # so that a null pointer is used, and reported, as written
)
CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".hpp")
HEADER_SUFFIXES = (".h", ".hpp")
ASSEMBLY_SUFFIXES = (".S", ".s")
SOURCE_SUFFIXES = (".c", ".cpp", ".cc", ".cxx", *ASSEMBLY_SUFFIXES)

# The first is how a line of MRPC_FUNCTION_TABLE is held to its function.
_C_FLAGS = ("-Werror=incompatible-pointer-types", "-Werror=implicit-function-declaration")
# Code that is alike is kept apart, so that a crash is not blamed on its twin.
_GCC_FLAGS = ("-fno-ipa-icf", "-fno-crossjumping", "-fno-tree-tail-merge")
_CLANG_FLAGS = ("-mllvm", "-enable-tail-merge=false", "-mllvm", "-simplifycfg-sink-common=false")
_BLINDING_FLAG = re.compile(
    r"-flto.*|-fdebug-prefix-map=.*|-g(gdb)?[01]|-gsplit-dwarf|-gline-tables-only"
    r"|-fdebug-types-section|-gz.*|-s|-Wl,(-s|-S|--strip-\w+)"
)
_ONE_THREAD = ("-D_Thread_local=", "-D__thread=")
_CPP_FLAGS = ("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics")


class Sources(NamedTuple):
    """The user's code, and how to compile it."""

    files: tuple[Path, ...]
    functions: tuple[str, ...] | None
    search: tuple[Path, ...]
    include: tuple[Path, ...]
    defines: tuple[str, ...]
    cflags: tuple[str, ...]

    @classmethod
    def check(
        cls,
        sources: Paths,
        functions: str | Iterable[str] | None,
        search: Paths,
        include: Paths,
        define: Mapping[str, object] | None,
        cflags: Iterable[str],
    ) -> "Sources":
        files = resolve_paths(sources)
        for path in files:
            if not path.is_file():
                raise BuildError(f"there is no source file {str(path)!r}")
            if path.suffix not in (known := SOURCE_SUFFIXES + HEADER_SUFFIXES):
                raise BuildError(f"{path.name!r} is no source, which ends in {some_of(known)}")
        functions = [functions] if isinstance(functions, str) else functions
        names = None if functions is None else tuple(dict.fromkeys(functions))
        for name in names or ():
            if not is_c_name(name):
                raise ValueError(f"functions must be names in C, not {name!r}")
        flags = tuple(cflags)
        if isinstance(cflags, str) or not all(isinstance(flag, str) for flag in flags):
            raise TypeError(f"cflags must be a list of strings, such as ['-O3'], not {cflags!r}")
        folders = _folders("search", search), _folders("include", include)
        return cls(files, names, *folders, tuple(define_flags(define or {})), usable_flags(flags))

    def flags(self, compiler: Compiler, source: Path) -> list[str]:
        cpp = source.suffix in CPP_SUFFIXES
        # A standard of the other language would be an error.
        own = [f for f in self.cflags if not f.startswith("-std=") or ("++" in f) == cpp]
        return [
            *FLAGS,
            *(_CPP_FLAGS if cpp else _C_FLAGS),
            *(_CLANG_FLAGS if "clang" in compiler.identity else _GCC_FLAGS),
            *(compiler.libc_flags or ()),
            *(f"-I{folder}" for folder in (*self.include, *self.search, FIRMWARE / "include")),
            *(() if compiler.abi.family.has_tls else _ONE_THREAD),
            "-Dmain=mrpc_unused_main",
            *self.defines,
            *own,
        ]


def usable_flags(cflags: Iterable[str]) -> tuple[str, ...]:
    """Without what would keep the symbols, or the debug information, from being read."""
    kept = (flag for flag in cflags if not _BLINDING_FLAG.fullmatch(flag))
    return tuple(re.sub("^-ffile-prefix-map", "-fmacro-prefix-map", flag) for flag in kept)


def is_c_name(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))


def c_string(text: str) -> str:
    plain = (string.ascii_letters + string.digits + "_:.+-").encode()
    return '"' + "".join(chr(c) if c in plain else f"\\{c:03o}" for c in text.encode()) + '"'


def define_flags(macros: Mapping[str, object]) -> list[str]:
    if not isinstance(macros, Mapping):
        raise TypeError(f"define must be a dict of macros, not {type(macros).__name__}")
    flags = []
    for name, value in macros.items():
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if not is_c_name(name) or not text.isprintable():
            raise ValueError(f"cannot define {name!r} as {text!r}: it needs a C name and one line")
        flags.append(f"-D{name}={text}")
    return flags


def resolve_paths(paths: Paths) -> tuple[Path, ...]:
    """Absolute, so that none can be taken for an option."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return tuple(dict.fromkeys(Path(path).resolve() for path in listed))


def _folders(option: str, paths: Paths) -> tuple[Path, ...]:
    for folder in (folders := resolve_paths(paths)):
        if not folder.is_dir():
            raise BuildError(f"there is no {option} folder {str(folder)!r}")
    return folders
