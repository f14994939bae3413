"""Find the programs that builds, emulators and runners need, or say how to install them."""

import shutil

from microrpc.errors import BuildError, MicroRPCError

ON_DEBIAN = " On Debian or Ubuntu: "

_PACKAGES = {
    "arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi",
    "riscv64-unknown-elf-gcc": "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
    "qemu-system-i386": "qemu-system-x86",
    "qemu-system-riscv32": "qemu-system-misc",
}


def install_line(program: str) -> str:
    return f"sudo apt-get install {_PACKAGES.get(program, program)}"


def find_tool(*names: str, error: type[MicroRPCError] = BuildError) -> str:
    """The path of the first of these programs that there is."""
    for name in names:
        if found := shutil.which(name):
            return found
    raise error(f"{names[0]} was not found.{ON_DEBIAN}{install_line(names[0])}")
