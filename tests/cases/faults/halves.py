"""A float16 value that is never stored keeps float32's range. Only the model's own Cast must round it."""

from collections.abc import Callable

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph, onnx_type
from ..layout import Array

case = Collection()
half = np.float16
HALF, FLOAT = onnx_type(half), onnx_type(np.float32)
STORES_HALVES = "its norms have float16 kernels, so their inputs and outputs are rounded"


def large(g: Graph, *shape: int, low: float = 300, high: float = 900) -> tuple[Array, Array]:
    """An input whose squares are past 65504, and its values in float64."""
    x = g.input(g.data_random.uniform(low, high, shape), half)
    return x, x.astype(float)


@case(powers=dict(by_power=True), products=dict(by_power=False))
def half_squares_in_an_rms_norm(g: Graph, by_power: bool) -> None:
    (x, wide), scale = large(g, g.vary(1, 5), g.vary(40, 1030), low=-900), g.weights(1, dtype=half)
    squares = g.Pow(x, half(2)) if by_power else g.Mul(x, x)
    root = g.Sqrt(g.Add(g.ReduceMean(squares, [-1]), half(1e-3)))
    g.expect(g.Mul(g.Div(x, root), scale), wide / np.sqrt((wide**2).mean(-1, keepdims=True)) * scale, half)


@case()
def half_squares_in_a_layer_norm(g: Graph) -> None:
    x, wide = large(g, g.vary(1, 5), 40, low=-900)
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    variance = g.ReduceMean(g.Mul(centred, centred), [-1])
    g.expect(g.Div(centred, g.Sqrt(variance)), ops.standardize(wide, -1), half)


REDUCTIONS: dict[str, Callable[[Array, int], Array]] = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL1": np.sum,
    "ReduceL2": lambda x, axis: np.sqrt((x**2).sum(axis)),
    "ReduceSumSquare": lambda x, axis: (x**2).sum(axis),
}


@case(rows=dict(axis=2), columns=dict(axis=1))
def half_squares_through_reductions(g: Graph, axis: int) -> None:
    x, wide = large(g, 2, g.vary(3, 70), 37)
    for operator, reduce in REDUCTIONS.items():
        total = g.node(operator, g.Mul(x, x), [axis], keepdims=0)
        g.expect(g.Log(total), np.log(reduce(wide**2, axis)), half)


@case()
def half_squares_through_pools(g: Graph) -> None:
    x, wide = large(g, 1, 3, g.vary(4, 9), 7)
    window = {"kernel_shape": [3, 2]}
    for pooled, expected in (
        (g.GlobalAveragePool(g.Mul(x, x)), (wide**2).mean((2, 3), keepdims=True)),
        (g.GlobalMaxPool(g.Mul(x, x)), (wide**2).max((2, 3), keepdims=True)),
        (g.AveragePool(g.Mul(x, x), **window), ops.average_pool(wide**2, kernel_shape=[3, 2])),
        (g.MaxPool(g.Mul(x, x), **window), ops.max_pool(wide**2, kernel_shape=[3, 2])),
    ):
        g.expect(g.Sqrt(pooled), np.sqrt(expected), half)


@case()
def half_squares_into_norms(g: Graph) -> None:
    g.opset, g.peer_fault = 23, STORES_HALVES
    (x, wide), ones = large(g, g.vary(1, 2), 4, 9), np.ones(9, half)
    squares, scale, bias = wide**2, np.ones(4, half), np.zeros(4, half)
    g.expect(g.LayerNormalization(g.Mul(x, x), ones), ops.standardize(squares, -1), half)
    g.expect(g.InstanceNormalization(g.Mul(x, x), scale, bias), ops.standardize(squares, -1), half)
    length = np.sqrt((squares**2).sum(-1, keepdims=True))
    g.expect(g.RMSNormalization(g.Mul(x, x), ones), 3 * squares / length, half)
    g.expect(g.LpNormalization(g.Mul(x, x)), squares / length, half)


@case()
def half_squares_out_of_norms(g: Graph) -> None:
    g.opset, g.peer_fault = 23, STORES_HALVES
    (x, wide), scale = large(g, g.vary(1, 3), 40, low=-900), np.full(40, 60000, half)
    g.expect(g.Div(g.LayerNormalization(x, scale), half(60000)), ops.standardize(wide, -1), half)
    root = np.sqrt((wide**2).mean(-1, keepdims=True))
    g.expect(g.Div(g.RMSNormalization(x, scale), half(60000)), wide / root, half)


@case()
def half_squares_into_a_softmax(g: Graph) -> None:
    x = g.input([g.data_random.permutation(np.arange(300, 337)) for _ in range(g.vary(1, 4))], half)
    squares = x.astype(float) ** 2
    g.expect(g.Softmax(g.Mul(x, x)), ops.softmax(squares), half)
    g.expect(g.LogSoftmax(g.Mul(x, x)), ops.log_softmax(squares), half)


@case()
def half_squares_out_of_products(g: Graph) -> None:
    (x, wide), w = large(g, g.vary(1, 6), 12), g.weight(g.model_random.uniform(300, 900, (12, 5)), half)
    g.expect(g.Sqrt(g.MatMul(x, w)), np.sqrt(wide @ w), half)
    g.expect(g.Sqrt(g.Gemm(x, x, transB=1)), np.sqrt(wide @ wide.T), half)
    image, filters = large(g, 1, 2, 5, 4), g.weight(g.model_random.uniform(300, 900, (3, 2, 3, 3)), half)
    g.expect(g.Sqrt(g.Conv(image[0], filters)), np.sqrt(ops.conv(image[1], filters)), half)


@case()
def half_squares_round_at_a_cast(g: Graph) -> None:
    g.peer_fault = "it drops a pair of casts"
    x = g.input([[1 + 2**-12, 2049, 65519, 65520, -1e6, 1e-8, 0.1]] * g.vary(1, 3))
    rounded = x.astype(half).astype(np.float32)
    g.expect(g.Cast(g.Cast(x, to=HALF), to=FLOAT), rounded)
    g.expect(g.Sub(g.Cast(g.Cast(g.Neg(x), to=HALF), to=FLOAT), g.Neg(x)), x - rounded)
    g.expect(g.Sub(g.Cast(g.CastLike(g.Abs(x), half(0)), to=FLOAT), g.Abs(x)), abs(rounded) - abs(x))
    largest = g.Cast(g.Cast(g.ReduceMax(x, [1]), to=HALF), to=FLOAT)
    g.expect(g.Sqrt(largest), np.full((len(x), 1), np.inf))


@case()
def half_squares_overflow_as_outputs(g: Graph) -> None:
    x, wide = large(g, g.vary(1, 3), 9)
    g.expect(g.Mul(x, x), wide**2, half)
    g.expect(g.ReduceSumSquare(x, [1]), np.full((len(x), 1), np.inf), half)
