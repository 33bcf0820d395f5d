"""Values at which the obvious formula overflows or cancels."""

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph

case = Collection()
SIZES = [0, 1e-30, 1e-4, 0.5, 5, 9.5, 20, 44.5, 87, 89, 104, 710, 1e4, 1e10, 1e20, 1e38]


def gelu_by_tanh(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@case(
    tanh=dict(operator="Tanh", formula=np.tanh),
    sigmoid=dict(operator="Sigmoid", formula=ops.sigmoid),
    softplus=dict(operator="Softplus", formula=lambda x: np.logaddexp(0, x)),
    erf=dict(operator="Erf", formula=ops.erf),
    exp=dict(operator="Exp", formula=np.exp),
    gelu=dict(operator="Gelu", formula=ops.gelu),
    gelu_by_tanh=dict(operator="Gelu", formula=gelu_by_tanh, approximate="tanh"),
    mish=dict(operator="Mish", formula=lambda x: x * np.tanh(np.logaddexp(0, x))),
    elu=dict(operator="Elu", formula=lambda x: np.where(x < 0, np.expm1(x), x)),
    sinh=dict(operator="Sinh", formula=np.sinh),
    cosh=dict(operator="Cosh", formula=np.cosh),
    asinh=dict(operator="Asinh", formula=np.arcsinh),
    atan=dict(operator="Atan", formula=np.arctan),
)
def large_values(g: Graph, operator: str, formula: np.ufunc, **attributes: str) -> None:
    x = g.weight([SIZES, np.negative(SIZES)])
    g.expect(g.node(operator, x, **attributes), formula(x.astype(float)))


@case()
def sine_of_large_angles(g: Graph) -> None:
    x = g.input(g.data_random.uniform(-1, 1, (4, 9)) * np.c_[[1e1, 1e3, 1e4, 1e5]])
    g.expect(g.Sin(x), np.sin(x.astype(float)))
    g.expect(g.Cos(x), np.cos(x.astype(float)))


@case()
def not_finite(g: Graph) -> None:
    x = g.input([np.nan, np.inf, -np.inf, 0.0, -1.0])
    g.expect(g.IsNaN(x), np.isnan(x))
    g.expect(g.IsInf(x), np.isinf(x))
    g.expect(g.Equal(x, x), x == x)
    g.expect(g.Not(g.Less(x, 0.0)), ~(x < 0))
    g.expect(g.GreaterOrEqual(x, 0.0), x >= 0)
    g.expect(g.Mul(x, 0.0), x * 0)
    g.expect(g.Sub(x, x), x - x)
    g.expect(g.Where(g.IsNaN(x), 7.0, x), np.where(np.isnan(x), 7, x))
    g.expect(g.Max(0.0, x), np.maximum(0, x))
    for operator, formula in (("Exp", np.exp), ("Log", np.log), ("Sqrt", np.sqrt), ("Tanh", np.tanh)):
        g.expect(g.node(operator, x), formula(x))


@case(
    **{
        f"to_{e}".replace("-", "minus_"): dict(exponent=e)
        for e in (0, 1, 2, 3, 4, -1, -2, -3, 0.5, 2.5, -0.5)
    }
)
def negative_or_zero_base(g: Graph, exponent: float) -> None:
    x = g.input([-3, -1, -0.5, 0, 0.5, 1, 3.0])
    g.expect(g.Pow(x, g.weight(exponent, np.float32)), x.astype(float) ** exponent)


@case()
def integer_powers(g: Graph) -> None:
    x, exponent = g.input([-3, -1, 0, 0, 7, 2, -2]), g.weight([5, 8, 0, 3, 17, 40, 31])
    g.expect(g.Pow(x, exponent), x**exponent)


@case(
    minus_10000=dict(masked=-1e4),
    minus_1e9=dict(masked=-1e9),
    lowest=dict(masked=np.finfo(np.float32).min),
    minus_infinity=dict(masked=-np.inf),
)
def softmax_over_mask(g: Graph, masked: float) -> None:
    """The rows hide nothing, their start, all but their end, and everything."""
    x, mask = g.data(4, 70), g.weight(np.where(np.arange(70) < np.c_[[0, 33, 69, 70]], masked, 0))
    g.expect(g.Softmax(g.Add(x, mask)), ops.softmax(x + mask))
    g.expect(g.Softmax(g.Transpose(g.Add(x, mask)), axis=0), ops.softmax(x + mask).T)


@case()
def softmax_of_large_logits(g: Graph) -> None:
    x = g.input(g.data_random.uniform(-1, 1, (3, 9)) * np.c_[[1, 1, 300]] + np.c_[[1e3, -1e3, 0]])
    g.expect(g.Softmax(x), ops.softmax(x))
    g.expect(g.LogSoftmax(x), ops.log_softmax(x))
    g.expect(g.ReduceLogSumExp(x, [1], keepdims=0), np.logaddexp.reduce(x.astype(float), 1))


@case(
    layer=dict(operator="LayerNormalization", axes=(2,), shape=(64,)),
    instance=dict(operator="InstanceNormalization", axes=(2,), shape=(4, 1)),
    group=dict(operator="GroupNormalization", axes=(1, 2), shape=(4, 1), num_groups=1),
)
def variance_around_a_large_mean(
    g: Graph, operator: str, axes: tuple[int, ...], shape: tuple[int, ...], **attributes: int
) -> None:
    # The sums of these values are exact in float32, in any order. The sums of their squares are far from it.
    if operator != "LayerNormalization":
        g.peer_fault = "it does not subtract the mean first"
    x = g.input(4096 + g.data_random.integers(-8, 9, (2, 4, 64)) / 4)
    scale, bias = g.weights(shape[0]), g.weights(shape[0])
    expected = ops.standardize(x, axes) * scale.reshape(shape) + bias.reshape(shape)
    g.expect(g.node(operator, x, scale, bias, **attributes), expected)


@case()
def long_sum(g: Graph) -> None:
    g.peer_fault = "its running sum drifts"
    x = g.input(g.vary(0.1, 0.7))
    g.expect(g.ReduceMean(g.Expand(x, [3_000_000]), keepdims=0), x)


@case()
def float16_squares_past_its_range(g: Graph) -> None:
    g.opset = 23
    x = g.input(g.data_random.uniform(-900, 900, (3, 40)), np.float16)
    scale, wide = g.weights(40, dtype=np.float16), x.astype(float)
    mean_square = (wide**2).mean(-1, keepdims=True)
    g.expect(g.LayerNormalization(x, scale), ops.standardize(x, -1) * scale, np.float16)
    g.expect(g.RMSNormalization(x, scale), wide / np.sqrt(mean_square + 1e-5) * scale, np.float16)
    g.expect(g.ReduceL2(x, [-1]), np.sqrt(40 * mean_square), np.float16)


@case()
def float16_sums_past_2048(g: Graph) -> None:
    ones, w = g.input(np.ones((2, 5000)), np.float16), g.weight(np.ones((5000, 3)), np.float16)
    g.expect(g.ReduceSum(ones, [1]), np.full((2, 1), 5000), np.float16)
    g.expect(g.MatMul(ones, w), np.full((2, 3), 5000), np.float16)
    g.expect(g.ReduceMean(g.Mul(ones, np.float16(100)), [1]), np.full((2, 1), 100), np.float16)


@case()
def float16_positions_past_2048(g: Graph) -> None:
    values, peak = g.data_random.uniform(-1, 1, (1, 1, 5001)), g.vary(2049, 4099)
    values[..., peak] = 2
    x = g.input(values, np.float16)
    g.expect(g.ArgMax(x, axis=2), [[[peak]]])
    g.expect(g.TopK(x, [1], outputs=2)[1], [[[peak]]])
    g.expect(g.MaxPool(x, kernel_shape=[5001], outputs=2)[1], [[[peak]]])
    g.expect(g.Resize(x, None, g.weight([1.0, 1, 2])), x.repeat(2, 2))
    g.expect(g.Pad(x, [0, 0, 0, 0, 0, 3], mode="reflect"), ops.pad(x, [0, 0, 0, 0, 0, 3], "reflect"))


@case()
def int64_past_32_bits(g: Graph) -> None:
    x = g.input([2**31, 2**32 + 1, -(2**40) - 3, 2**53 + 1, 2**53, -(2**61) + 7])
    y = g.weight([3, 1, 2**33, 2**53, -7, 2**32 + 5])
    quotient = np.sign(x) * np.sign(y) * (abs(x) // abs(y))
    for operator, expected in dict(
        Add=x + y, Sub=x - y, Div=quotient, Mod=x % y, Max=np.maximum(x, y), Equal=x == y, Greater=x > y
    ).items():
        g.expect(g.node(operator, x, y), expected)
    g.expect(g.Mul(x, 3), x * 3)
    g.expect(g.Abs(x), abs(x))
    g.expect(g.CumSum(x, 0), x.cumsum())
    g.expect(g.ReduceMax(x), x.max(keepdims=True))
    g.expect(g.ArgMax(x), x.argmax(keepdims=True))
    g.expect(g.TopK(x, [6], outputs=2)[0], np.sort(x)[::-1])
    g.expect(g.Clip(x, -(2**35), 2**53), x.clip(-(2**35), 2**53))
    g.expect(g.Cast(x, to=1), x, np.float32)
    g.expect(g.Cast(g.Sub(x, 1), to=9), x != 1)


@case()
def int64_sums_past_53_bits(g: Graph) -> None:
    g.peer_fault = "it sums int64 in float64"
    x, w = g.input([[2**53 + 1, 2, 2**58]]), g.weight([[3], [2**40], [1]])
    g.expect(g.ReduceSum(x), x.sum(keepdims=True))
    g.expect(g.MatMul(x, w), x @ w)


@case()
def int64_shape_arithmetic_past_32_bits(g: Graph) -> None:
    x = g.data(g.vary(3, 5), 2)
    rows = g.Gather(g.Shape(x), 0)
    start = g.Mul(rows, 2**40 + 1)
    g.expect(g.Range(start, g.Add(start, rows), 1), len(x) * (2**40 + 1) + np.arange(len(x)))


@case(**{dtype.__name__: dict(dtype=dtype) for dtype in (np.uint8, np.int8, np.int16, np.uint32, np.uint64)})
def integers_wrap_between_steps(g: Graph, dtype: type) -> None:
    x, y = g.data(37, dtype=dtype), g.weights(37, dtype=dtype)
    g.expect(g.Greater(g.Add(x, y), x), x + y > x)
    g.expect(g.Cast(g.Mul(x, y), to=1), x * y, np.float32)


@case()
def halves_round_to_even(g: Graph) -> None:
    x = g.input([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 8388609.0])
    g.expect(g.Cast(g.Round(x), to=7), np.rint(x), np.int64)
