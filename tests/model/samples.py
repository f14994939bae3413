"""The models in examples/model. `python -m tests.model.samples` writes them again."""

import numpy as np

from tests.helpers import ROOT
from tests.model.builder import Model

FOLDER = ROOT / "examples" / "model"


def roughness():
    model = Model()
    samples = model.input([1, 8], name="samples")
    steps, sizes = model.tensor([1, 7], name="differences"), model.tensor([1, 7], name="sizes")
    mean = model.tensor([1, 1], name="roughness")
    differences = model.constant(np.diff(np.eye(8), axis=0), "float32")
    weights, bias = model.constant([[1 / 7] * 7], "float32"), model.constant([0], "float32")
    model.operator("FULLY_CONNECTED", [samples, differences, None], [steps])
    model.operator("ABS", [steps], [sizes])
    model.operator("FULLY_CONNECTED", [sizes, weights, bias], [mean])
    model.output(mean)
    return model


def stripes():
    """Tells whether an 8x8 image's stripes are horizontal or vertical. Its weights are chosen."""
    model = Model()
    image = model.input([1, 8, 8, 1], "int8", 1 / 255, -128, name="image")
    edges = model.tensor([1, 7, 7, 2], "int8", 2 / 255, -128, name="edges")
    strengths = model.tensor([1, 2], "int8", 2 / 255, -128, name="strengths")
    scores = model.tensor([1, 2], "int8", 1 / 256, -128, name="scores")
    filters = 127 * np.array([[[1, 1], [-1, -1]], [[1, -1], [1, -1]]])[..., None]
    inputs = [
        image,
        model.constant(filters, "int8", [1 / 127] * 2),
        model.constant([0, 0], "int32"),
    ]
    options = {"stride_h": 1, "stride_w": 1, "padding": "VALID"}
    model.operator("CONV_2D", inputs, [edges], fused_activation_function="RELU", **options)
    model.operator("MEAN", [edges, model.constant([1, 2], "int32")], [strengths], keep_dims=False)
    model.operator("SOFTMAX", [strengths], [scores], beta=4.0)
    model.output(scores)
    return model


SAMPLES = {"roughness.tflite": roughness, "stripes.tflite": stripes}

if __name__ == "__main__":
    for name, make in SAMPLES.items():
        make().save(FOLDER / name)
