"""The command that runs firmware under QEMU, or as a process."""

from pathlib import Path

from microrpc.boards import Board
from microrpc.errors import ConnectError
from microrpc.tools import find_tool

_OPTIONS = (
    *("-nodefaults", "-nic", "none", "-display", "none", "-monitor", "none"),
    # The UART on standard input and output, byte for byte: -nographic would act on some bytes.
    *("-chardev", "stdio,id=uart,signal=off", "-serial", "chardev:uart"),
    # Time follows the count of instructions, at MRPC_EMULATED_INSTRUCTIONS_PER_SECOND. Every
    # board's timer then moves at least twice for each, which makes the count exact. With sleep=on,
    # time passes at its real pace while the core sleeps; older manuals have on and off reversed.
    *("-icount", "shift=7,sleep=on"),
)
_EMULATOR_MARKER = 0x756D6571  # as in firmware/arch/mcu/mcu.c


def emulator_command(board: Board, elf: Path) -> list[str]:
    if board.abi.family.is_host:
        return [str(elf)]
    if not board.emulator:
        raise ConnectError(f"{board.name} cannot be emulated: its board.toml has no 'emulator'")
    program, *machine = board.emulator
    command = [find_tool(program, error=ConnectError), *machine, *_OPTIONS]
    if "mcu" in board.abi.family.arch:  # its firmware also runs on silicon, so it is told
        from microrpc.elf.file import ElfFile

        address = ElfFile(elf).addresses["mrpc_emulator_marker"]
        command += ["-device", f"loader,addr={address:#x},data={_EMULATOR_MARKER:#x},data-len=4"]
    return [*command, "-kernel", str(elf)]
