"""Zero points, saturation and blocked scales."""

from typing import Any

import ml_dtypes
import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph, onnx_type
from ..layout import Array

case = Collection()
SATURATES = "its kernels saturate on processors without VNNI"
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
    g.peer_fault = SATURATES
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


@case(**SIGNS)
def wide_integer_products(g: Graph, left: type, right: type) -> None:
    """Several tiles and tasks each way, with every tail, and zero points that change at each run."""
    g.peer_fault = SATURATES
    a, b = g.data(2, g.vary(1, 29, 7), 1301, dtype=left), g.weights(1301, 219, dtype=right)
    a_zero, b_zero = g.data(dtype=left), g.weights(219, dtype=right)
    g.expect(
        g.MatMulInteger(a, b, a_zero, b_zero), (a.astype(int) - a_zero) @ (b.astype(int) - b_zero), np.int32
    )


@case(short=dict(depth=40), past_exact_floats=dict(depth=700))
def batched_integer_products(g: Graph, depth: int) -> None:
    a, b = g.data(2, 1, 3, depth, dtype=np.uint8), g.data(3, depth, 5, dtype=np.uint8)
    a[0, 0, 0], b[0, :, 0] = 255, 255
    g.expect(g.MatMulInteger(a, b), a.astype(int) @ b, np.int32)


@case()
def integer_product_with_its_scales(g: Graph) -> None:
    """As the dynamic quantiser writes it. The weights are read as they stand too, after being packed."""
    a, b, scale = g.data(g.vary(13, 1), 160, dtype=np.uint8), g.weights(160, 130, dtype=np.uint8), g.data()
    scales, bias, skip = g.weights(130, fan_in=10**8), g.weights(130), g.data(len(a), 130)
    real = g.Cast(g.MatMulInteger(a, b, None, g.constant(128, np.uint8)), to=1)
    y = g.Relu(g.Add(g.Add(g.Mul(real, g.Mul(scale, scales)), bias), skip))
    g.expect(y, (a @ (b.astype(int) - 128) * scale * scales + bias + skip).clip(0))
    g.expect(g.Gather(b, g.input(g.vary([3], [159, 0]))), b[g.vary([3], [159, 0])])


@case()
def integer_sums_through_float16(g: Graph) -> None:
    """Kokoro's q8f16 file does this to sums far past 65,504."""
    g.peer_fault = "unless it optimises the casts away, it gives infinities"
    a, b = g.input(np.full([2, 300], 200), np.uint8), g.weight(np.full([300, 3], 250), np.uint8)
    y = g.Mul(g.Cast(g.Cast(g.MatMulInteger(a, b), to=10), to=1), 1e-6)
    g.expect(y, np.full([2, 3], 15.0))


@case(
    line=dict(size=[37], channels=21, kernel=[5], dilations=[3], pads=[6, 6]),
    strided=dict(size=[9, 8], channels=18, kernel=[3, 3], strides=[2, 1], pads=[1, 1, 1, 0]),
    pointwise=dict(size=[5, 7], channels=300, kernel=[1, 1]),
    grouped=dict(size=[6, 5], channels=6, kernel=[2, 3], group=3, pads=[0, 2, 1, 0]),
    depthwise=dict(size=[6, 5], channels=21, kernel=[3, 3], group=21, pads=[1, 1, 1, 1]),
    volume=dict(size=[3, 4, 5], channels=2, kernel=[2, 2, 2], pads=[1, 0, 1, 0, 1, 1]),
)
def integer_convolution(g: Graph, size: list[int], channels: int, kernel: list[int], **window: Any) -> None:
    g.peer_fault = SATURATES
    x = g.data(g.vary(1, 2), channels, *size, dtype=np.uint8)
    w = g.weights(21, channels // window.get("group", 1), *kernel, dtype=np.int8)
    x_zero, w_zero = g.data(dtype=np.uint8), g.weights(21, dtype=np.int8)
    expected = ops.conv(x.astype(int) - x_zero, (w.T.astype(int) - w_zero).T, **window)
    g.expect(g.ConvInteger(x, w, x_zero, w_zero, **window), expected, np.int32)


@case(
    symmetric=dict(bits=4, block=32, zero_points=False),
    with_zero_points=dict(bits=4, block=128, zero_points=True),
    eight_bits=dict(bits=8, block=16, zero_points=True),
)
def wide_block_products(g: Graph, bits: int, block: int, zero_points: bool) -> None:
    """One row, two and many take different kernels, each over several tasks."""
    depth, columns, each = 1250, 83, 8 // bits
    blocks = -(-depth // block)
    x, skip = (g.data(g.vary(1, 2, 27), width) for width in (depth, columns))
    codes, zeros = (
        g.weights(columns, *shape, dtype=np.uint8)
        for shape in ([blocks, block // each], [-(-blocks // each)])
    )
    scales = g.weights(columns, blocks, 1, fan_in=depth * 4**bits)

    def unpacked(packed: Array) -> Array:
        return (packed[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(*packed.shape[:-1], -1)

    middles = unpacked(zeros)[:, :blocks, None] if zero_points else 2 ** (bits - 1)
    w = ((unpacked(codes) - middles) * scales).reshape(columns, -1)[:, :depth]
    sizes = dict(K=depth, N=columns, bits=bits, block_size=block)
    y = g.MatMulNBits(x, codes, scales, zeros if zero_points else None, domain="com.microsoft", **sizes)
    g.expect(g.Tanh(g.Add(y, skip)), np.tanh(x @ w.T + skip))


def dequantised(g: Graph, codes: Array, axis: int | None = None) -> tuple[str, Array]:
    """With one scale and zero point, or with one of each along the axis."""
    each = [] if axis is None else [codes.shape[axis]]
    scale, zero = g.weights(*each, fan_in=10**4), g.weights(*each, dtype=codes.dtype)
    shape = [-1 if index == axis else 1 for index in range(codes.ndim)]
    values = (codes.astype(int) - zero.reshape(shape)) * scale.reshape(shape)
    return g.DequantizeLinear(codes, scale, zero, axis=axis), values


@case(whole=dict(axis=None), by_rows=dict(axis=0), by_columns=dict(axis=1))
def products_of_dequantised_bytes(g: Graph, axis: int | None) -> None:
    """They are summed as integers, but only where no scale changes along the depth."""
    (x, a), (w, b) = (
        dequantised(g, g.data(g.vary(3, 1), 9, dtype=np.uint8)),
        dequantised(g, g.weights(9, 9, dtype=np.int8), axis),
    )
    (image, c), (filters, d) = (
        dequantised(g, g.data(1, 5, 4, 6, dtype=np.int8)),
        dequantised(g, g.weights(5, 5, 3, 3, dtype=np.int8), axis),
    )
    bias = g.weights(9)
    g.expect(g.MatMul(x, w), a @ b)
    g.expect(g.MatMul(w, g.Transpose(x)), b @ a.T)
    g.expect(g.Gemm(x, w, bias, transB=1, alpha=0.5), a @ b.T / 2 + bias)
    g.expect(
        g.Conv(image, filters, g.Slice(bias, [0], [5]), pads=[1] * 4),
        ops.conv(c, d, pads=[1] * 4) + bias[:5, None, None],
    )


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


@case(by_column=dict(shape=[5]), by_row=dict(shape=[5, 1]))
def integer_product_with_its_scales_swapped(g: Graph, shape: list[int]) -> None:
    a, b = g.input(g.data_random.integers(0, 99, (5, 9)), np.uint8), g.weights(9, 5, dtype=np.uint8)
    scales = g.weights(*shape)
    y = g.MatMulIntegerToFloat(a, b, scales, 0.5, domain="com.microsoft")
    g.expect(y, a.astype(int) @ b * scales / 2)


@case()
def qgemm_with_no_zero_point_gives_floats(g: Graph) -> None:
    a, b = g.data(3, 9, dtype=np.uint8), g.weights(9, 5, dtype=np.uint8)
    zero = g.constant(0, np.uint8)
    y = g.QGemm(a, 0.5, zero, b, 0.25, zero, None, 2.0, domain="com.microsoft")
    g.expect(y, a.astype(int) @ b / 16)


@case()
def blocks_meet_a_row_of_float8(g: Graph) -> None:
    """A kernel would read each four of them as a float32."""
    x = g.input(np.eye(1, 32, g.vary(3, 30)) * 2)
    codes = g.constant(np.arange(48).reshape(3, 1, 16) * 5, np.uint8)
    w = (codes[..., None] >> np.array([0, 4]) & 15).reshape(3, 32) - 8
    small = g.Cast(x, to=onnx_type(ml_dtypes.float8_e4m3fn))
    y = g.MatMulNBits(small, codes, np.full(3, 0.5), K=32, N=3, bits=4, block_size=32, domain="com.microsoft")
    g.expect(g.Cast(y, to=onnx_type(np.float32)), x @ w.T / 2)
