"""Run a model with two kernels of our own: python examples/model/run.py [TARGET]

roughness.tflite takes the differences between 8 samples, their absolute values, and their mean.
"""

import sys
from pathlib import Path

import numpy as np

import microrpc

here = Path(__file__).parent
ops = {
    "ABS": microrpc.Kernel(here / "kernels.c", "absolute"),
    2: microrpc.Kernel(here / "kernels.c", "vendor_dense"),
}
samples = np.array([[0, 1, 3, 2, 2, 5, 4, 10]], "float32")

with microrpc.connect(sys.argv[1] if sys.argv[1:] else "qemu_x86") as session:
    model = session.load_model(here / "roughness.tflite", ops=ops)
    assert np.allclose(model(samples), np.abs(np.diff(samples)).mean())
    print(model.profile(samples))
