"""SSD's post-processing."""

import numpy as np

from tests.model.cases.net import quantize


def detection(net):
    regular, per_detection = net.each(
        (False, 1), (False, 1), (False, 2), (False, 3), *[(True, 1)] * 2
    )
    boxes = net.pick(5, 8, 11, 16, 23)
    classes = net.pick(*range(per_detection, 5))
    most = net.pick(2, 3, 5, 8)

    # Anchors crowd around three places, so that some overlap and some do not.
    places = net.rng.uniform(0.2, 0.8, (3, 2))[net.rng.integers(3, size=boxes)]
    anchors = np.hstack([places, np.full((boxes, 2), 0.3)]) + net.rng.uniform(
        -0.04, 0.04, (boxes, 4)
    )
    scores = net.rng.random((1, boxes, classes + net.each(1, 1, 0)))
    if net.each("ties", "distinct") == "ties":  # with each other, and with the threshold
        scores = np.floor(scores * 8) / 8

    def operand(real, scale, zero_point, **more):
        output = (scale, zero_point) if net.quantized else (None, 0)
        return net.given(quantize(real, net.dtype, *output), *output, **more)

    inputs = [
        operand(net.rng.uniform(-1.5, 1.5, (1, boxes, net.pick(4, 4, 4, 6))), 0.0125, 3),
        operand(scores, 2.0**-8, -128),
        operand(anchors, 0.0037, -120, constant=True),
    ]
    slots = most * per_detection
    outputs = [net.tensor(shape) for shape in ([1, slots, 4], [1, slots], [1, slots], [1])]
    options = {
        "max_detections": most,
        "max_classes_per_detection": per_detection,
        "num_classes": classes,
        "nms_score_threshold": net.each(0.0, 0.25, 0.5, 0.5, 0.75, 0.875, 0.3, 1.5),
        "nms_iou_threshold": net.pick(0.2, 0.45, 0.6),
        "y_scale": 10.0,
        "x_scale": net.pick(10.0, 8.0),
        "h_scale": 5.0,
        "w_scale": net.pick(5.0, 4.0),
    }
    if regular or net.chance(0.5):
        options["use_regular_nms"] = regular
    if net.chance(0.7):
        options["detections_per_class"] = net.pick(1, 2, 4)
    net.custom("TFLite_Detection_PostProcess", inputs, outputs, **options)
    net.output(*outputs[:-1])
    return outputs[-1]
