"""Facts read from a built image."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Symbol, SymbolTableSection

_LONGEST_ID = 200


@dataclass(frozen=True)
class Footprint:
    flash_used: int
    flash_total: int
    ram_used: int
    """Stacks, buffers and data. Tensors get the rest."""
    ram_total: int


@contextlib.contextmanager
def open_elf(path: Path) -> Iterator[ELFFile]:
    try:
        with path.open("rb") as file:
            yield ELFFile(file)
    except OSError as error:
        raise ValueError(f"cannot read the firmware {str(path)!r}: {error.strerror}") from error
    except ELFError as error:
        raise ValueError(f"the firmware {str(path)!r} is not an ELF file: {error}") from error


def symbols_of(elf: ELFFile) -> list[Symbol]:
    table = elf.get_section_by_name(".symtab")
    return list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []


def read_symbols(path: Path) -> dict[str, int]:
    with open_elf(path) as elf:
        return {symbol.name: symbol["st_value"] for symbol in symbols_of(elf)}


def defined_symbols(path: Path) -> dict[str, str]:
    """An object's public symbols, each as "function", "variable" or "weak"."""
    found = {}
    with open_elf(path) as elf:
        for symbol in symbols_of(elf):
            binding, section = symbol["st_info"]["bind"], symbol["st_shndx"]
            if binding != "STB_LOCAL" and section != "SHN_UNDEF":
                code = (
                    isinstance(section, int)
                    and elf.get_section(section)["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
                )
                kind = "function" if code else "variable"
                found[symbol.name] = "weak" if binding == "STB_WEAK" else kind
    return found


def read_memory_image(path: Path, start_symbol: str) -> tuple[bytes, int, int, dict[str, int]]:
    """The bytes to load, the size with the zeros after them, the alignment, and the symbols."""
    with open_elf(path) as elf:
        # Public symbols come last, and so win over static namesakes.
        symbols = {s.name: s["st_value"] for s in symbols_of(elf) if s["st_shndx"] != "SHN_UNDEF"}
        sections = [
            s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC and s["sh_size"]
        ]
        start, image = symbols[start_symbol], bytearray()
        for section in sorted(sections, key=lambda section: section["sh_addr"]):
            if section["sh_type"] != "SHT_NOBITS":
                image += bytes(section["sh_addr"] - start - len(image)) + section.data()
        size = max(section["sh_addr"] + section["sh_size"] for section in sections) - start
        return bytes(image), size, max(section["sh_addralign"] for section in sections), symbols


def read_build_id(path: Path) -> str | None:
    """None for an image that does not use the stock application."""
    address = read_symbols(path).get("mrpc_build_id")
    with open_elf(path) as elf:
        for offset in elf.address_offsets(address) if address else ():
            elf.stream.seek(offset)
            return str(elf.stream.read(_LONGEST_ID).partition(b"\0")[0], "ascii", "replace")
    return None


def read_footprint(elf: Path, flash_image: Path) -> Footprint:
    """Of a microcontroller's image, from the symbols of firmware/arch/mcu/sections.ld."""
    at = read_symbols(elf)
    ram_total = at["mrpc_ram_end"] - at["mrpc_ram_start"]
    return Footprint(
        flash_image.stat().st_size,
        at["mrpc_flash_end"] - at["mrpc_flash_start"],
        ram_total - (at["mrpc_tensors_end"] - at["mrpc_tensors_start"]),
        ram_total,
    )
