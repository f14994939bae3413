"""Every layer of every model against the interpreter. MODEL_SEEDS=100 tries more."""

import os
from pathlib import Path

import numpy as np
import pytest

import microrpc
from tests.helpers import ROOT, assert_same
from tests.model.cases import CASES
from tests.model.networks import NETWORKS
from tests.model.reference import random_inputs, reference

SEEDS = int(os.environ.get("MODEL_SEEDS", "1"))
MLPERF_TINY = Path(os.environ.get("MODELS") or ROOT.parent / "shared" / "models")


def assert_agrees(model, path, inputs):
    expected, trace = reference(path, inputs), model.trace(*inputs)
    assert trace.keys() == expected.keys()
    for index, value in expected.items():
        if value.dtype.kind == "f":
            assert (trace[index].shape, trace[index].dtype) == (value.shape, value.dtype)
            np.testing.assert_allclose(trace[index], value, 1e-4, 1e-5)
        else:
            np.testing.assert_array_equal(trace[index], value, f"tensor {index}", strict=True)
    model(*inputs)
    for position, info in enumerate(model.outputs):
        assert_same(model.get_output(position), trace[info.index])


def assert_agrees_in_flash(board, path, inputs):
    with microrpc.connect(microrpc.build(board, model=path), timeout=20) as session:
        assert_agrees(session.load_model(), path, inputs)


# Those two have the CPUs of qemu_cortex_m4 and qemu_riscv32.
@pytest.mark.mcu(exclude=["nucleo_f446re", "hifive1_revb"])
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", CASES)
def test_an_operator_agrees_at_every_layer(mcu, board, name, seed, tmp_path):
    case = CASES[name](seed + 1000 * len(mcu.info.abi))  # so that each CPU has other shapes
    path = case.save(tmp_path / "case.tflite")
    if mcu.cpu().total_bytes < 50_000:
        assert_agrees_in_flash(board, path, case.inputs)
    else:
        assert_agrees(mcu.load_model(path), path, case.inputs)


@pytest.mark.mcu(boards=["native*", "qemu_cortex_m4"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_agrees_at_every_layer(mcu, board, name, saved):
    path, x = saved(name)
    assert_agrees_in_flash(board, path, [x])


@pytest.mark.skipif(not MLPERF_TINY.is_dir(), reason="MODELS= names a folder of MLPerf Tiny's")
@pytest.mark.mcu(boards=["native*", "qemu_cortex_m4", "nucleo_f446re"])
@pytest.mark.parametrize("name", ["kws", "ad", "resnet8", "resnet8_float"])
def test_an_mlperf_tiny_model_agrees_at_every_layer(mcu, board, name):
    path = MLPERF_TINY / f"{name}.tflite"
    if name == "resnet8_float" and mcu.cpu().total_bytes < 200_000:
        with pytest.raises(microrpc.ModelError, match="more RAM"):
            mcu.load_model(path)
    else:
        assert_agrees_in_flash(board, path, random_inputs(path))
