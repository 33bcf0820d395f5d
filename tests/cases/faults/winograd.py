"""3x3 convolutions of the sizes that suit Winograd's method, where its rounding would show."""

from collections.abc import Callable

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph
from ..layout import Array

case = Collection()
CHANNELS, SIDE = 16, 18
PADS = [1, 1, 1, 1]


def conv(g: Graph, x: Array, w: Array) -> tuple[str, Array]:
    return g.Conv(x, w, pads=PADS), ops.conv(x.astype(float), w.astype(float), pads=PADS)


def image(g: Graph, channels: int = CHANNELS) -> Array:
    return g.data_random.uniform(-1, 1, (1, channels, SIDE, g.vary(SIDE, SIDE + 3)))


def learned(g: Graph, channels: int = CHANNELS, filters: int = CHANNELS) -> Array:
    return g.model_random.uniform(-0.1, 0.1, (filters, channels, 3, 3))


def with_hole(x: Array) -> Array:
    x[..., 3:12, 5:14] = 0
    return x


@case()
def partial_convolution(g: Graph) -> None:
    """An inpainting layer, which divides by how many of a window's pixels are known."""
    x = image(g)
    mask = g.input(with_hole(np.ones_like(x)))
    sums, expected = conv(g, g.input(x * mask), g.weight(learned(g)))
    known, counts = conv(g, mask, g.weight(np.ones((CHANNELS, CHANNELS, 3, 3))))
    is_hole = g.Equal(known, 0.0)
    g.expect(is_hole, counts == 0)
    g.expect(g.Where(is_hole, 0.0, g.Div(sums, known)), np.where(counts == 0, 0, expected / counts))


@case()
def root_of_local_energy(g: Graph) -> None:
    y, expected = conv(g, g.input(with_hole(image(g) ** 2)), g.weight(abs(learned(g))))
    g.expect(g.Sqrt(g.Add(y, 1e-8)), np.sqrt(expected + 1e-8))


@case(
    equal=dict(read=lambda g, y: g.Equal(y, 0.25), formula=lambda y: y == 0.25),
    less=dict(read=lambda g, y: g.Less(g.Neg(y), 0.0), formula=lambda y: y > 0),
    cast=dict(read=lambda g, y: g.Cast(g.Mul(y, 8.0), to=6), formula=lambda y: np.int32(y * 8)),
    floor=dict(read=lambda g, y: g.Floor(g.Transpose(y)), formula=lambda y: np.floor(y.T)),
    sign=dict(read=lambda g, y: g.Sign(g.Concat(y, y, axis=1)), formula=lambda y: np.sign(np.hstack([y, y]))),
    log=dict(read=lambda g, y: g.Log(g.Abs(y)), formula=lambda y: np.log(abs(y))),
    root=dict(read=lambda g, y: g.Pow(g.Relu(y), 0.25), formula=lambda y: np.maximum(y, 0) ** 0.25),
    divisor=dict(read=lambda g, y: g.Abs(g.Div(1.0, y)), formula=lambda y: abs(1 / y)),
    threshold=dict(
        read=lambda g, y: g.ThresholdedRelu(y, alpha=0.5), formula=lambda y: np.where(y > 0.5, y, 0)
    ),
    places=dict(read=lambda g, y: g.NonZero(y), formula=lambda y: np.array(np.nonzero(y))),
)
def exact_sums_read_by(
    g: Graph, read: Callable[[Graph, str], str], formula: Callable[[Array], Array]
) -> None:
    """The data and the weights look ordinary, but they are so coarse that the direct sum never rounds."""
    y, expected = conv(g, g.input(np.round(image(g) * 2)), g.constant(np.round(learned(g) * 30) / 8))
    g.expect(read(g, y), formula(expected))


@case()
def exact_sums_read_by_later_segment(g: Graph) -> None:
    x = g.input(np.round(image(g) * 2))
    y, expected = conv(g, x, g.constant(np.round(learned(g) * 30) / 8))
    g.expect(g.NonZero(x), np.array(np.nonzero(x)))
    g.expect(g.Floor(y), np.floor(expected))


def expect_every_bit(g: Graph, y: str, expected: Array) -> None:
    g.tolerance = "elementwise 0 0"
    g.expect(y, expected)


@case(
    whole=dict(make=lambda w: np.round(w * 30)),
    one_signed=dict(make=lambda w: np.round(abs(w) * 30) / 8),
    sparse=dict(make=lambda w: np.round(w * 30) / 8 * np.eye(CHANNELS)[..., None, None]),
)
def designed_filters(g: Graph, make: Callable[[Array], Array]) -> None:
    expect_every_bit(g, *conv(g, g.input(np.round(image(g) * 100)), g.weight(make(learned(g)))))


@case()
def blank_windows(g: Graph) -> None:
    y, expected = conv(g, g.input(with_hole(image(g))), g.weight(learned(g)))
    expect_every_bit(g, g.Slice(y, [4, 6], [11, 13], [2, 3]), expected[..., 4:11, 6:13])


@case(
    infinity=dict(value=np.inf),
    nan=dict(value=np.nan),
    spike=dict(value=1e6),
    no_data=dict(value=-3e38),
)
def outlier_stays_in_its_windows(g: Graph, value: float) -> None:
    """With channels that do not fill a vector, filters past one block, and a residual in the epilogue."""
    x, residual = image(g, 19), g.input(image(g, 72))
    for channel, y, column in ((0, 0, 0), (18, 7, 8), (5, 12, 3), (9, -1, -1)):
        x[0, channel, y, column] = value
    y, expected = conv(g, g.input(x), g.weight(learned(g, 19, 72)))
    g.expect(g.Add(y, residual), expected + residual)


@case()
def outlier_beside_a_loud_channel(g: Graph) -> None:
    """The loud channel has small weights, so it must not hide the spike."""
    x, w = image(g), learned(g)
    x[:, 0], w[:, 0] = x[:, 0] * 1e6, w[:, 0] / 1e6
    x[0, 3, 7, 8] = 1e6
    y, expected = conv(g, g.input(x), g.weight(w))
    g.expect(g.Tanh(y), np.tanh(expected))
