"""Find the fastest blocking of matmul.c: python tune.py [TARGET ...]."""

import sys
from pathlib import Path

import numpy as np

import microrpc

N = 16
PLAIN = {"ROWS": 1, "COLUMNS": 1, "UNROLL": 1}

a, b = np.random.default_rng(0).random((2, N, N), "float32")

trials = microrpc.tune(
    Path(__file__).with_name("matmul.c"),
    "matmul",
    (a, b, np.zeros_like(a), N),
    space={"ROWS": [1, 2, 4], "COLUMNS": [1, 4, 8], "UNROLL": [1, 4]},
    targets=sys.argv[1:] or ["qemu_x86"],
    expect={2: a @ b},
)

for trial in trials:
    print(f"{trial.flags:<36}{trial.timing or trial.error}")

best, plain = trials[0], next(trial for trial in trials if trial.config == PLAIN)
print(
    f"{best.flags} is {plain.timing.ticks / best.timing.ticks:.1f} times as fast as the plain loop."
)
