import subprocess
import sys

import pytest

SUITE = """
import pytest

@pytest.mark.parametrize("n", range(3))
def test_add(mcu, n):
    assert mcu.get_function("add")(n, 1) == n + 1

def test_wrong(mcu):
    assert mcu.info.board == "native"
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_pytest_runs_on_each_place_and_releases_it_whatever_the_result(lab, tmp_path, workers):
    (tmp_path / "test_board.py").write_text(SUITE)
    boards = ["--board", "labgrid:one?priority=1", "--board", "labgrid:board=qemu_x86"]
    command = [sys.executable, "-m", "pytest", "-n", workers, *boards]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 7 passed" in done.stdout, done.stdout + done.stderr
    assert "FAILED test_board.py::test_wrong[labgrid:board=qemu_x86]" in done.stdout
    assert lab.is_idle()
