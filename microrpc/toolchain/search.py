"""Find the file that defines a symbol, among a library's many, while compiling few of them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from microrpc.toolchain.options import SOURCE_SUFFIXES

_FEW_FILES = 40


def source_files(folders: Sequence[Path]) -> list[Path]:
    found = (path for folder in folders for path in sorted(folder.rglob("*")))
    return list(dict.fromkeys(p for p in found if p.suffix in SOURCE_SUFFIXES and p.is_file()))


class Search:
    """The text only says which files to try, and in what order. The compiler has the last word."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.files = source_files(folders)

    @cached_property
    def _texts(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.files}

    def likely(self, symbol: str) -> Iterator[Path]:
        """Files that name it on a line that is not indented, as a definition's mostly is not."""
        pattern = re.compile(rb"(?m)^(?:[A-Za-z_][^\n=(]*?\b)?%b\b" % re.escape(symbol.encode()))
        return (path for path in self._mentioning(symbol) if pattern.search(self._texts[path]))

    def possible(self, symbol: str) -> list[Path]:
        """A macro or an included file may define it, so in a small library any file may."""
        mentioning = self._mentioning(symbol)[:_FEW_FILES]
        return mentioning + (self.files if len(self.files) <= _FEW_FILES else [])

    def _mentioning(self, symbol: str) -> list[Path]:
        paths = [path for path, text in self._texts.items() if symbol.encode() in text]
        return sorted(paths, key=lambda path: (path.stem != symbol, len(self._texts[path])))
