"""The recipe of docs/crashes.md, with the real GDB and QEMU's gdbstub."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import microrpc
from tests.helpers import ROOT

pytestmark = pytest.mark.cross

SOURCE = ROOT / "examples/fir/fir.c"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def step_through(attach, module):
    """What GDB prints, as the recipe's commands are run around a call."""
    recipe = re.findall(r"\(gdb\) (.*)", (ROOT / "docs/crashes.md").read_text())
    commands = [command.replace("MODULE.elf", f'"{module.elf}"') for command in recipe]
    commands.insert(commands.index("continue"), "shell echo ready")
    options = [word for command in commands for word in ("-ex", command)]
    with subprocess.Popen([*attach, "-batch", "-nx", *options], **PIPES) as gdb:
        try:
            assert "ready\n" in iter(gdb.stdout.readline, ""), gdb.stderr.read()
            module.fir(np.ones(5, "f4"), np.ones(8, "f4"), out := np.zeros(5, "f4"), 5)
            assert out.tolist() == [1, 2, 3, 4, 5]
            return gdb.communicate(timeout=60)[0]
        finally:
            gdb.kill()


@pytest.mark.parametrize("name", ["qemu_x86", "qemu_cortex_m4", "qemu_riscv32"])
def test_gdb_steps_through_a_loaded_module_by_source_line(name, own_emulators):
    command = [sys.executable, "-m", "microrpc", "emulate", name, "--gdb"]
    with subprocess.Popen(command, **PIPES) as server:
        try:
            target, advice = server.stdout.readline().strip(), server.stderr.readline()
            with microrpc.connect(target, timeout=60) as session:
                ballast = session.empty(5000, "uint8")  # so that it is not at the usual address
                module = session.load_module(SOURCE, cflags=["-O0"])
                said = step_through(shlex.split(advice.partition(": ")[2]), module)
                ballast.free()
        finally:
            server.terminate()
    lines = SOURCE.read_text().splitlines()
    shown = [(int(number), text) for number, text in re.findall(r"(?m)^(\d+)\t(.*)", said)]
    assert len({number for number, _ in shown}) == 3, said
    assert all(lines[number - 1] == text for number, text in shown)
    assert "$1 = 5\n" in said
