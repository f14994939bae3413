"""A model that is evaluated in NumPy as it is built, so that each scale can be calibrated."""

import zlib
from typing import NamedTuple

import numpy as np

from tests.model.builder import Model


class Case(NamedTuple):
    model: Model
    inputs: list

    def save(self, path):
        return self.model.save(path)


def quantize(real, dtype, scale, zero_point):
    if scale is None:
        return np.asarray(real, dtype)
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.round(real / scale) + zero_point, limits.min, limits.max), dtype)


def quantization(tensor):
    return tensor.scale, tensor.zero_point


class Net(Model):
    """With `awkward`, calibration is loose: some outputs saturate, and some have room to spare."""

    def __init__(self, seed, dtype="int8", awkward=False):
        super().__init__()
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.dtype = np.dtype(dtype)
        self.quantized = self.dtype.kind != "f"
        self.awkward = awkward
        self.variant = 0
        self.values = {}  # close to the reference's, but not exact

    def case(self):
        return Case(self, [self.values[tensor] for tensor in self.inputs])

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def each(self, *options):
        """Like `pick`, but successive variants go through all the options, in a seeded order."""
        rng = np.random.default_rng([*np.atleast_1d(self.seed), zlib.crc32(repr(options).encode())])
        return options[rng.permutation(len(options))[self.variant % len(options)]]

    def shape(self, rank, sizes=(1, 2, 3, 4, 5, 7, 8)):
        return [self.pick(*sizes) for _ in range(rank)]

    def real(self, tensor):
        value = self.values[tensor].astype(float)
        return value if tensor.scale is None else (value - tensor.zero_point) * tensor.scale

    def integers(self, values, dtype="int32"):
        return self.constant(values, dtype)

    def given(self, value, scale=None, zero_point=0, *, constant=False, **more):
        """An input or a constant with this value."""
        value = np.asarray(value)
        if constant:
            tensor = self.constant(value, None, scale, zero_point, **more)
        else:
            tensor = self.input(value.shape, value.dtype, scale, zero_point, **more)
        self.values[tensor] = value
        return tensor

    def random(self, shape, reach=4.0, *, like=None, levels=None, **more):
        """An input or a constant whose real values span about twice `reach`.

        With `levels`, it stays within that many steps of zero: ties are then common, and what is
        computed from it needs a multiplier above 1.
        """
        if not self.quantized:
            real = self.rng.uniform(-1, 1, shape)
            real = np.round(real * levels) / levels if levels else real
            return self.given(np.float32(real * reach), **more)
        scale, zero_point = quantization(like) if like else self.any_quantization(reach, levels)
        low, high = (zero_point - levels, zero_point + levels) if levels else (-128, 127)
        value = self.rng.integers(max(low, -128), min(high, 127), shape, np.int8, endpoint=True)
        return self.given(value, scale, zero_point, **more)

    def any_quantization(self, reach, levels=None):
        scale = reach / (levels or 128) * self.rng.uniform(0.7, 1.4)
        if self.chance(0.2):  # powers of two put results exactly halfway between two steps
            scale = 2.0 ** np.round(np.log2(scale))
        zero_point = self.pick(-128, 127, 0, *self.rng.integers(-100, 100, 4).tolist())
        return float(np.float32(scale)), zero_point

    def calibrate(self, real):
        """A scale and zero point that spread these values over int8."""
        low, high = min(real.min(), 0), max(real.max(), 0)
        span = high - low
        if not self.awkward:
            margin = 0.5 * span if real.size < 16 else 0  # too few to show the range
            low, high = low - margin * (low < 0), high + margin
        elif self.chance(0.15):
            low, high = (0, high) if high > -low else (low, 0)
        else:  # a little saturation, or room beyond the limits of a fused activation
            low -= span * self.rng.uniform(-0.04, 0.2)
            high += span * self.rng.uniform(-0.04, 0.2)
        scale = (high - low or 1.0) / 255
        if self.awkward and self.chance(0.15):
            scale = 2.0 ** np.round(np.log2(scale))
        return float(np.float32(scale)), int(np.clip(round(-128 - low / scale), -128, 127))

    def result(self, real, dtype=None, output=None):
        """A tensor for these values. `output` is its scale and zero point, if not calibrated."""
        dtype = np.dtype(dtype or self.dtype)
        real = np.asarray(real)
        scale, zero_point = output or (self.calibrate(real) if dtype == np.int8 else (None, 0))
        tensor = self.tensor(real.shape, dtype, scale, zero_point)
        self.values[tensor] = quantize(real, dtype, scale, zero_point)
        return tensor

    def apply(self, kind, inputs, real, dtype=None, output=None, **options):
        """Add an operator, given what it computes."""
        result = self.result(real, dtype, output)
        result.name = f"{kind.lower()}_{len(self.operators)}"
        return self.operator(kind, inputs, [result], **options)

    def move(self, kind, inputs, real, **options):
        """Add an operator that keeps the type and quantization of its first input."""
        return self.apply(kind, inputs, real, inputs[0].dtype, quantization(inputs[0]), **options)
