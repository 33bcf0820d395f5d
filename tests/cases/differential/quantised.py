"""onnxruntime's own operators on quantised tensors."""

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from ..graph import Operand
from .contrib import emit
from .draw import Draw, Shape


def codes(d: Draw, shape: Shape, dtype: DTypeLike = "u1", low: int = 0, high: int = 255) -> Operand:
    return d.fixed(d.random.integers(low, high, shape, endpoint=True), dtype)


def signed_weights(d: Draw, *shape: int) -> Operand:
    """Of 7 bits, since onnxruntime's own sums saturate on some processors."""
    return codes(d, shape, "i1", -64, 63)


def scales(d: Draw, shape: Shape, size: float, dtype: DTypeLike = "f4") -> Operand:
    return d.fixed(d.random.uniform(size / 2, size, shape), dtype)


def matmul_n_bits(d: Draw, operator: str) -> None:
    bits, block, dtype = (
        d.pick([2, 4, 4, 4, 8]),
        d.pick([16, 32, 32, 64, 128]),
        d.pick(["f4", "f4", "f4", "f2"]),
    )
    depth, columns = d.pick([d.integer(1, 300), 32 * d.integer(1, 9)]), d.integer(1, 70)
    blocks = -(-depth // block)
    zeros = d.pick(["none", "packed", "packed", "real" if bits == 4 else "none"])
    emit(
        d,
        operator,
        d.tensor(
            [*d.pick([[], [d.size(1, 2)]]), d.graph.vary(1, d.integer(2, 4), d.integer(5, 20)), depth], dtype
        ),
        codes(d, [columns, blocks, block * bits // 8]),
        scales(d, d.pick([[columns, blocks], [columns * blocks]]), 2**-bits / depth**0.5, dtype),
        codes(d, [columns, -(-blocks * bits // 8)])
        if zeros == "packed"
        else scales(d, [columns, blocks], 12, dtype)
        if zeros == "real"
        else None,
        None,
        scales(d, [columns], 1, dtype) if d.chance() else None,
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
    )


def matmul_bnb4(d: Draw, operator: str) -> None:
    depth, columns, block = d.integer(1, 70), d.integer(1, 20), d.pick([16, 64])
    emit(
        d,
        operator,
        d.tensor([d.size(1, 2), d.size(), depth]),
        codes(d, [-(-depth * columns // 2)]),
        scales(d, [-(-depth * columns // block)], 0.3),
        K=depth,
        N=columns,
        block_size=block,
        quant_type=d.integer(0, 1),
    )


def gather_block_quantized(d: Draw, operator: str) -> None:
    dtype, low, high = d.pick(
        [("u1", 0, 255), ("u1", 0, 255), (ml_dtypes.int4, -8, 7), (ml_dtypes.uint4, 0, 15)]
    )
    packed = dtype == "u1"
    bits = d.pick([2, 4, 8]) if packed else 4
    each = 8 // bits if packed else 1
    shape = [d.integer(2, 40), *d.integers(d.integer(0, 1), 1, 20), 4 * d.integer(1, 20)]
    axis, quantised = (0, len(shape) - 1) if packed else d.integers(2, 0, len(shape) - 1)
    blocked = [-(-size // 16) if index == quantised else size for index, size in enumerate(shape)]

    def stored(sizes: Shape) -> Operand:
        values = d.random.integers(low, high, [*sizes[:-1], -(-sizes[-1] // each)], endpoint=True)
        return d.graph.constant(values, dtype)

    emit(
        d,
        operator,
        stored(shape),
        d.tensor(
            [d.size() for _ in range(d.integer(1, 2))], d.pick(["i4", "i8"]), -shape[axis] - 1, shape[axis]
        ),
        scales(d, blocked, 0.1, d.pick(["f4", "f2"])),
        stored(blocked) if d.chance() else None,
        gather_axis=axis,
        quantize_axis=quantised,
        block_size=16,
        bits=bits,
    )


def integer_product(d: Draw, operator: str) -> None:
    depth, columns = d.integer(1, 70), d.integer(1, 40)
    shape, each = [d.size(1, 2), d.size(), depth], d.pick([[], [columns]])
    b, scale, zero = signed_weights(d, depth, columns), scales(d, each, 0.01), signed_weights(d, *each)
    bias = d.weights(columns) if d.chance() else None
    if operator == "DynamicQuantizeMatMul":
        emit(d, operator, d.tensor(shape), b, scale, zero, bias)
    else:
        emit(
            d,
            operator,
            d.tensor(shape, "u1", 0, 255),
            b,
            scales(d, [], 0.01),
            scale,
            codes(d, []),
            zero,
            bias,
        )


def quantised_operand(d: Draw, shape: Shape) -> list[Operand]:
    return [d.tensor(shape, "u1", 0, 255), scales(d, [], 0.03), codes(d, [])]


def qgemm(d: Draw, operator: str) -> None:
    rows, depth, columns, turn_a, turn_b = (
        d.size(),
        d.integer(1, 70),
        d.integer(1, 20),
        d.chance(),
        d.chance(),
    )
    each = d.pick([[], [columns]])
    emit(
        d,
        operator,
        *quantised_operand(d, [depth, rows] if turn_a else [rows, depth]),
        signed_weights(d, *([columns, depth] if turn_b else [depth, columns])),
        scales(d, each, 0.01),
        signed_weights(d, *each),
        codes(d, [columns], "i4", -999, 999) if d.chance() else None,
        *([scales(d, [], 0.2), codes(d, [])] if d.chance() else []),
        transA=int(turn_a),
        transB=int(turn_b),
        alpha=d.maybe(0.5),
    )


def qlinear(d: Draw, operator: str) -> None:
    shape, result = [d.size(1, 2), 3, 4, 5], [scales(d, [], 0.05), codes(d, [], low=100, high=150)]
    operands = quantised_operand(d, shape)
    if operator == "QLinearConcat":
        emit(d, operator, *result, *operands, *quantised_operand(d, shape), axis=d.axis(4))
        return
    if operator in ("QLinearAdd", "QLinearMul"):
        operands += quantised_operand(d, d.broadcastable(shape))
    if operator == "QLinearSoftmax":
        result = [d.graph.constant(1 / 256), d.graph.constant(0, "u1")]
    attributes = {
        "QLinearAveragePool": dict(kernel_shape=[2, 3], channels_last=d.integer(0, 1)),
        "QLinearGlobalAveragePool": dict(channels_last=d.integer(0, 1)),
        "QLinearLeakyRelu": dict(alpha=0.3),
        "QLinearSoftmax": dict(axis=d.axis(4), opset=d.pick([11, 13])),
    }
    emit(d, operator, *operands, *result, **attributes.get(operator, {}))


def quantised_lstm(d: Draw, operator: str) -> None:
    direction = d.pick(["forward", "reverse", "bidirectional"])
    sides, batch, inputs, hidden = 1 + (direction == "bidirectional"), d.size(1, 2), *d.integers(2, 1, 6)
    each = d.pick([[sides], [sides, 4 * hidden]])
    emit(
        d,
        operator,
        d.tensor([d.size(1, 4), batch, inputs]),
        signed_weights(d, sides, inputs, 4 * hidden),
        signed_weights(d, sides, hidden, 4 * hidden),
        d.weights(sides, 8 * hidden) if d.chance() else None,
        None,
        *(d.tensor([sides, batch, hidden]) if d.chance() else None for _ in "hc"),
        None,
        *(operand for _ in "WR" for operand in (scales(d, each, 0.01), d.fixed(np.zeros(each), "i1"))),
        outputs=3,
        direction=direction,
        hidden_size=hidden,
    )


OPERATORS = {
    matmul_n_bits: "MatMulNBits",
    matmul_bnb4: "MatMulBnb4",
    gather_block_quantized: "GatherBlockQuantized",
    integer_product: "DynamicQuantizeMatMul MatMulIntegerToFloat",
    qgemm: "QGemm",
    qlinear: """QLinearAdd QLinearAveragePool QLinearConcat QLinearGlobalAveragePool QLinearLeakyRelu
        QLinearMul QLinearSigmoid QLinearSoftmax""",
    quantised_lstm: "DynamicQuantizeLSTM",
}
