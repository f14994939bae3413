"""`make bench`: how many variants a second are built, checked and timed on one emulated board."""

import time
from pathlib import Path

import numpy as np

import microrpc
from benchmarks.report import Report

SOURCE = Path(__file__).parents[1] / "examples" / "matmul" / "matmul.c"
SPACE = {"ROWS": [1, 2, 4], "COLUMNS": [1, 2, 4, 8], "UNROLL": [1, 2, 4]}
N = 8


def run(board: str, max_trials: int | None = None) -> list[microrpc.Trial]:
    a, b = np.random.default_rng(0).random((2, N, N), "float32")
    trials = microrpc.tune(
        SOURCE,
        "matmul",
        (a, b, np.zeros_like(a), N),
        space=SPACE,
        targets=[board],
        expect={2: a @ b},
        max_trials=max_trials,
        # In the name of the inner function, so that no cache has seen the code: ours, or Zig's.
        define={"multiply_block": f"block_{time.time_ns()}"},
    )
    assert all(trial.timing for trial in trials), trials[-1].error
    return trials


def main() -> None:
    report = Report()
    for board in ("qemu_x86", "qemu_cortex_m4"):
        run(board, max_trials=1)  # builds the firmware, and what all modules share
        began = time.perf_counter()
        trials = run(board)
        rate = len(trials) / (time.perf_counter() - began)
        report.at_least(f"tuning, new variants a second, {board}", rate, 3, ".1f")
        plain = next(trial for trial in trials if set(trial.config.values()) == {1})
        gain = plain.timing.ticks / trials[0].timing.ticks
        report.at_least(f"matmul, plain over best, {board}", gain, 1.5, ".2f")
    report.exit()


if __name__ == "__main__":
    main()
