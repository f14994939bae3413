import gc

import numpy as np
import pytest

import microrpc
from tests.helpers import assert_same, firmware, wired
from tests.model.builder import Model, pack
from tests.model.reference import parse, reference_outputs
from tests.model.samples import FOLDER, SAMPLES

STRIPES = FOLDER / "stripes.tflite"
IMAGE = np.arange(-128, 128, 4, dtype=np.int8).reshape(1, 8, 8, 1)


@pytest.fixture
def two_by_two(native, tmp_path):
    """sum = a + b and product = sum x a, with room for the product only where an input was."""
    model = Model()
    a, b = model.input([3], name="a"), model.input([3], name="b")
    total, product = model.tensor([3], name="sum"), model.tensor([3], name="product")
    model.operator("ADD", [a, b], [total])
    model.operator("MUL", [total, a], [product])
    model.output(total, product)
    return native.load_model(model.save(tmp_path / "two.tflite"))


def test_the_samples_are_what_their_script_writes():
    for name, make in SAMPLES.items():
        assert pack(parse(FOLDER / name)) == pack(parse(make()))  # by one version of flatbuffers


def test_running_twice_gives_the_same_and_one_input_may_change(two_by_two):
    a = np.float32([1, 2, 3])
    two_by_two.set_input("a", a)
    two_by_two.set_input(1, [10, 20, 30])
    a[:] = 0
    for _ in range(2):
        two_by_two.run()
        assert two_by_two.get_output("product").tolist() == [11, 44, 99]
    two_by_two.set_input("a", [0, 0, 1])
    assert two_by_two.get_output(1).tolist() == [11, 44, 99]
    two_by_two.run()
    assert two_by_two.get_output(0).tolist() == [10, 20, 31]
    assert [x.tolist() for x in two_by_two([1] * 3, [1] * 3)] == [[2] * 3] * 2


def test_mistakes_are_refused_before_anything_is_sent(native, two_by_two):
    stripes = native.load_model(STRIPES)
    sent = native.stats.bytes_sent
    for error, message, mistake in [
        (ValueError, "'a' .* is not set", two_by_two.run),
        (ValueError, "no outputs yet", two_by_two.get_output),
        (TypeError, "takes 2 inputs", lambda: two_by_two([1, 2, 3])),
        (ValueError, r"shape \(3,\), but got \(2,\)", lambda: two_by_two.set_input(0, [1, 2])),
        (TypeError, "float32, but got float64", lambda: two_by_two.set_input(0, np.ones(3))),
        (ValueError, "Did you mean 'product'", lambda: two_by_two.get_output("produce")),
        (IndexError, "no input 2", lambda: two_by_two.set_input(2, [1, 2, 3])),
        (TypeError, "quantize", lambda: stripes(IMAGE.astype("float32"))),
        (TypeError, "int8, but got uint8", lambda: stripes(IMAGE.view("uint8"))),
        (TypeError, "path", lambda: native.load_model(b"TFL3")),
        (microrpc.ModelError, "has no model.*--model", native.load_model),
    ]:
        with pytest.raises(error, match=message):
            mistake()
    assert native.stats.bytes_sent == sent


def test_inputs_and_outputs_convert_real_values(native):
    (image,) = native.load_model(STRIPES).inputs
    assert (image.name, image.shape, image.dtype) == ("image", (1, 8, 8, 1), np.int8)
    assert (image.scale, image.zero_point) == (np.float32(1 / 255), -128)
    assert_same(image.quantize([-1, 0, 0.2, 1, np.inf]), np.int8([-128, -128, -77, 127, 127]))
    assert image.dequantize([-128, 127]).tolist() == pytest.approx([0, 1])
    with pytest.raises(ValueError, match="NaN"):
        image.quantize([np.nan])


def test_an_inference_is_one_call_and_survives_a_noisy_line():
    (expected,) = reference_outputs(STRIPES, [IMAGE])
    with wired(firmware(), {"baud": 3_000_000}) as (session, wire):
        model = session.load_model(STRIPES)
        sent = session.stats.bytes_sent
        assert_same(model(IMAGE), expected)
        assert session.stats.bytes_sent - sent < IMAGE.nbytes + 100
        wire.set(flip=3e-3)
        for _ in range(20):
            assert_same(model(IMAGE[:, :, :, ::-1]), expected)


@pytest.mark.mcu(min_ram=20_000)
def test_its_memory_returns_and_it_goes_stale(mcu):
    free = mcu.cpu().free_bytes
    model = mcu.load_model(STRIPES)
    assert mcu.cpu().free_bytes <= free - model.arena_bytes - model.constant_bytes
    model.unload()
    assert mcu.cpu().free_bytes == free
    with pytest.raises(microrpc.StaleHandle, match=r"unload\(\)"):
        model(IMAGE)
    mcu.load_model(STRIPES)(IMAGE)
    gc.collect()
    assert mcu.cpu().free_bytes == free
    model = mcu.load_model(STRIPES)
    mcu.clear()
    with pytest.raises(microrpc.StaleHandle, match=r"clear\(\)"):
        model.trace(IMAGE)


@pytest.mark.parametrize("room", [100, 1500])
def test_a_model_too_large_gives_needed_and_available_bytes(room):
    with microrpc.connect("native") as session:
        held = session.empty(session.cpu().total_bytes - room, "uint8")
        free, sent = session.cpu().free_bytes, session.stats.bytes_sent
        message = rf"needs [\d,]+ B of RAM.* has {free:,} B available"
        with pytest.raises(microrpc.ModelError, match=message) as caught:
            session.load_model(STRIPES)
        assert isinstance(caught.value, microrpc.OutOfMemory)
        assert (session.cpu().free_bytes, session.stats.bytes_sent) == (free, sent)
        held.free()


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_an_operator_may_be_in_either_of_its_two_fields(native, tmp_path, unset):
    root = parse(STRIPES)
    for code in root.operatorCodes:
        setattr(code, unset, 0)
    (path := tmp_path / "stripes.tflite").write_bytes(pack(root))
    assert_same(native.load_model(path)(IMAGE), reference_outputs(STRIPES, [IMAGE])[0])
