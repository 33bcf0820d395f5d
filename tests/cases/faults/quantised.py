"""Zero points, saturation and blocked scales."""

import ml_dtypes
import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph

case = Collection()
SIGNS = {
    f"{a.__name__}_by_{b.__name__}": dict(left=a, right=b)
    for a in (np.uint8, np.int8)
    for b in (np.uint8, np.int8)
}


@case()
def uint8_below_its_zero_point(g: Graph) -> None:
    x, scale, zero = (
        g.data(3, 37, dtype=np.uint8),
        g.weight([0.5, 0.1, 2]),
        g.weight([200, 128, 255], np.uint8),
    )
    g.expect(g.DequantizeLinear(x, scale, zero, axis=0), (x.astype(int) - np.c_[zero]) * np.c_[scale])


@case(uint8=dict(dtype=np.uint8, zero=131), int8=dict(dtype=np.int8, zero=-3))
def quantise_saturates_and_rounds_to_even(g: Graph, dtype: type, zero: int) -> None:
    x = g.input([-1e9, -300, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 63.9, 300, 1e9])
    expected = (np.rint(x * 2) + zero).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    g.expect(g.QuantizeLinear(x, g.weight(0.5), g.weight(zero, dtype)), expected, dtype)


@case(**SIGNS)
def extreme_dot_products(g: Graph, left: type, right: type) -> None:
    """Two neighbouring products pass 16 bits, and their sum passes float32's 24."""
    g.peer_fault = "its kernels saturate on processors without VNNI"
    a = g.input(np.repeat([[np.iinfo(left).max], [np.iinfo(left).min]], 1101, 1), left)
    b = g.weight(np.repeat([[np.iinfo(right).max, np.iinfo(right).min]], 1101, 0), right)
    g.expect(g.MatMulInteger(a, b), a.astype(int) @ b, np.int32)


@case()
def matmul_integer_zero_points(g: Graph) -> None:
    a, b = g.data(g.vary(5, 1), 37, dtype=np.uint8), g.weights(37, 7, dtype=np.uint8)
    a_zero, b_zero = g.weight(201, np.uint8), g.weights(7, dtype=np.uint8)
    expected = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
    g.expect(g.MatMulInteger(a, b, a_zero, b_zero), expected, np.int32)


@case()
def conv_integer_pads_with_the_zero_point(g: Graph) -> None:
    x, w = g.data(1, 3, 5, 4, dtype=np.uint8), g.weights(5, 3, 3, 3, dtype=np.uint8)
    x_zero, w_zero, pads = g.weight(190, np.uint8), g.weight(77, np.uint8), [1, 2, 0, 1]
    expected = ops.conv(x.astype(int) - x_zero, w.astype(int) - w_zero, pads=pads)
    g.expect(g.ConvInteger(x, w, x_zero, w_zero, pads=pads), expected, np.int32)


@case(whole_blocks=dict(length=12), short_last_block=dict(length=10))
def blocked_scales_on_a_vector(g: Graph, length: int) -> None:
    x, scale, zero = g.data(length, dtype=np.int8), g.weight([0.5, 2, 0.25]), g.weight([3, -9, 0], np.int8)
    y = g.DequantizeLinear(x, scale, zero, axis=0, block_size=4)
    g.expect(y, (x.astype(int) - zero.repeat(4)[:length]) * scale.repeat(4)[:length])
    g.expect(g.QuantizeLinear(y, scale, zero, axis=0, block_size=4), x)


@case(int4=dict(dtype=ml_dtypes.int4, low=-8), uint4=dict(dtype=ml_dtypes.uint4, low=0))
def matmul_by_blocked_4_bit_weights(g: Graph, dtype: type, low: int) -> None:
    x, scale = g.data(g.vary(1, 3), 35), g.weights(3, 7, fan_in=400)
    w, zero = (g.constant(g.model_random.integers(low, low + 16, (rows, 7)), dtype) for rows in (35, 3))
    expected = x @ ((w.astype(int) - zero.astype(int).repeat(16, 0)[:35]) * scale.repeat(16, 0)[:35])
    g.expect(g.MatMul(x, g.DequantizeLinear(w, scale, zero, axis=0, block_size=16)), expected)
