"""Products, windows, norms, resampling, recurrence and quantisation: the operators with many attributes."""

import math
from typing import Any

import numpy as np

from .draw import Draw, Shape


def matmul(d: Draw, operator: str) -> None:
    batch, rows, inner, columns = (
        d.integers(d.integer(0, 2), 1, 3),
        d.size(1, 40),
        d.integer(1, 70),
        d.integer(1, 40),
    )
    left = [*d.broadcastable(batch), rows, inner] if d.chance(0.85) else [inner]
    right = [*d.broadcastable(batch), inner, columns] if d.chance(0.85) else [inner]
    if operator == "MatMulInteger":
        dtype = d.pick(["u1", "i1"])
        zero_points = (d.tensor([], dtype, -99, 99) if d.chance() else None for _ in range(2))
        d.emit(operator, d.tensor(left, dtype, -99, 99), d.tensor(right, dtype, -99, 99), *zero_points)
    elif d.chance(0.7):
        d.emit(operator, d.tensor(left), d.weights(*right, fan_in=inner))
    else:
        dtype = d.pick(["f4", "f8", "i4", "i8"])
        d.emit(operator, d.tensor(left, dtype, -1, 1), d.tensor(right, dtype, -1, 1))


def gemm(d: Draw, operator: str) -> None:
    rows, inner, columns = d.size(1, 20), d.integer(1, 50), d.integer(1, 30)
    flip_a, flip_b = d.integers(2, 0, 1)
    a, b = (
        d.tensor([rows, inner][:: 1 - 2 * flip_a]),
        d.weights(*[inner, columns][:: 1 - 2 * flip_b], fan_in=inner),
    )
    c = d.tensor(d.broadcastable([rows, columns])) if d.chance(0.8) else None
    d.emit(
        operator, a, b, c, transA=flip_a, transB=flip_b, alpha=d.maybe(-0.5), beta=d.pick([None, 0.0, 2.0])
    )


def einsum(d: Draw, operator: str) -> None:
    sizes = {letter: d.size(1, 4) for letter in "abcde"}
    terms = ["".join(d.random.permutation(list(sizes))[: d.integer(1, 3)]) for _ in range(d.integer(1, 3))]
    if d.chance(0.2):
        terms[0] += terms[0][0]  # a diagonal
    result = "".join(letter for letter in d.random.permutation(sorted(set("".join(terms)))) if d.chance())
    equation = ",".join(terms) + (f"->{result}" if d.chance(0.8) else "")
    d.emit(
        operator, *(d.tensor([sizes[c] for c in term], low=0, high=1) for term in terms), equation=equation
    )


def window(d: Draw) -> tuple[Shape, dict[str, Any]]:
    """Spatial sizes, and a window that fits them."""
    rank = d.pick([1, 2, 2, 2, 3])
    kernel = [d.pick([1, 3, 3])] * rank if d.chance(0.4) else d.integers(rank, 1, 4)
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": d.maybe(d.integers(rank, 1, 3))}
    dilations = [1] * rank
    if d.chance(0.25):
        attributes["auto_pad"] = d.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])
        attributes["strides"] = [d.integer(1, size) for size in kernel]
    else:
        attributes["pads"] = d.maybe([d.integer(0, size - 1) for size in kernel * 2])
        attributes["dilations"] = dilations = d.integers(rank, 1, 2) if d.chance(0.3) else dilations
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    return [d.size(extent, extent + 24 // rank**2 + 4) for extent in extents], attributes


def conv(d: Draw, operator: str) -> None:
    sizes, attributes = window(d)
    group, inputs, outputs = d.pick(
        [(1, *d.integers(2, 1, 40)), (d.integer(1, 20), 1, d.pick([1, 1, 2])), d.integers(3, 1, 5)]
    )
    shape, kernel = [d.size(1, 2), group * inputs, *sizes], attributes["kernel_shape"]
    filters = [group * outputs, inputs, *kernel]
    if operator == "ConvInteger":
        operands = (d.tensor(s, "u1", 0, 255) for s in (shape, filters, [], []))
        d.emit(operator, *operands, group=group, **attributes)
        return
    if operator == "ConvTranspose":
        filters = [group * inputs, outputs, *kernel]
        if attributes["strides"] and "auto_pad" not in attributes:
            attributes["output_padding"] = [d.integer(0, stride - 1) for stride in attributes["strides"]]
    w, bias = d.weights(*filters, fan_in=4 * inputs * math.prod(kernel)), d.weights(group * outputs)
    d.emit(operator, d.image(shape), w, bias if d.chance(0.7) else None, group=group, **attributes)


def pool(d: Draw, operator: str) -> None:
    sizes, attributes = window(d)
    if "auto_pad" not in attributes:
        attributes["ceil_mode"] = d.integer(0, 1)
    attributes |= {
        "MaxPool": {"outputs": d.integer(1, 2), "storage_order": d.integer(0, 1)},
        "AveragePool": {"count_include_pad": d.integer(0, 1)},
        "LpPool": {"p": d.integer(1, 3)},
    }[operator]
    d.emit(operator, d.image([d.size(1, 2), d.integer(1, 19), *sizes]), **attributes)


def channel_norm(d: Draw, operator: str) -> None:
    groups = d.integer(1, 4)
    channels = groups * d.integer(1, 5)
    x = d.image([d.size(1, 3), channels, d.size(8, 12), *(d.size() for _ in range(d.integer(0, 2)))])
    operands = [x, d.weights(channels), d.weights(channels)]
    if operator == "BatchNormalization":
        operands += [d.weights(channels), d.fixed(d.random.uniform(0.1, 2, channels))]
    num_groups = groups if operator == "GroupNormalization" else None
    d.emit(operator, *operands, epsilon=d.maybe(0.01), num_groups=num_groups)


def layer_norm(d: Draw, operator: str) -> None:
    d.graph.opset = 23
    inner = [*d.integers(d.integer(0, 1), 1, 4), d.integer(8, 70)]
    operands = [d.tensor([*d.shape(0, 2), *inner]), d.weights(*inner)]
    outputs = 1
    if operator == "LayerNormalization":
        operands, outputs = [*operands, d.weights(*inner) if d.chance() else None], d.pick([1, 3])
    d.emit(operator, *operands, axis=-len(inner), epsilon=d.maybe(0.01), outputs=outputs)


def lrn(d: Draw, operator: str) -> None:
    x = d.image([d.size(1, 2), d.integer(1, 9), d.size(), d.size()])
    d.emit(operator, x, size=d.pick([1, 3, 5]), alpha=0.5, beta=d.maybe(0.4), bias=d.maybe(2.0))


def resize(d: Draw, operator: str) -> None:
    mode = d.pick(["nearest", "linear", "cubic"])
    transform = d.pick(["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"])
    shape = [d.size(1, 2), d.integer(1, 5), d.size(4, 9), d.size(4, 9)]
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": transform}
    if mode == "nearest":
        # onnxruntime finds positions in floats, which only these scales keep exact at a tie.
        attributes["coordinate_transformation_mode"] = d.pick(["half_pixel", "asymmetric"])
        attributes["nearest_mode"] = d.pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
        scales, sizes = d.fixed([1, 1, *(d.pick([0.5, 1.0, 2.0, 4.0]) for _ in range(2))]), None
    elif transform != "align_corners" and d.chance():
        scales, sizes = d.fixed([1, 1, *(d.pick([0.6, 0.75, 1.5, 2.0, 3.0]) for _ in range(2))]), None
    else:
        scales, sizes = None, d.graph.input([*shape[:2], d.size(2, 14), d.size(2, 14)])
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.integer(0, 1)}
    d.emit(operator, d.image(shape), None, scales, sizes, **attributes)


def grid_sample(d: Draw, operator: str) -> None:
    rank, batch = d.pick([2, 2, 3]), d.size(1, 2)
    x = d.image([batch, d.pick([1, 2, 5, 17]), *(d.size(2) for _ in range(rank))])
    d.emit(
        operator,
        x,
        d.tensor([batch, *(d.size() for _ in range(rank)), rank], low=-1.4, high=1.4),
        mode=d.pick(["nearest", "linear", "cubic"][: 5 - rank]),
        padding_mode=d.pick(["zeros", "border", "reflection"]),
        align_corners=d.integer(0, 1),
    )


def recurrent(d: Draw, operator: str) -> None:
    steps, batch, width, hidden = d.size(), d.size(1, 3), d.integer(1, 9), d.integer(1, 9)
    direction = d.pick(["forward", "reverse", "bidirectional"])
    ways, rows = 2 if direction == "bidirectional" else 1, hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    optional = [
        lambda: d.weights(ways, 2 * rows),
        lambda: d.tensor([batch], "i4", 1, steps),
        lambda: d.tensor([ways, batch, hidden]),
    ]
    if operator == "LSTM":
        optional += [optional[-1], lambda: d.weights(ways, 3 * hidden)]
    d.emit(
        operator,
        d.tensor([steps, batch, width]),
        d.weights(ways, rows, width, fan_in=width),
        d.weights(ways, rows, hidden, fan_in=hidden),
        *(make() if d.chance() else None for make in optional),
        outputs=3 if operator == "LSTM" else 2,
        hidden_size=hidden,
        direction=direction,
        linear_before_reset=d.integer(0, 1) if operator == "GRU" else None,
    )


def attention(d: Draw, operator: str) -> None:
    d.graph.opset = 23
    batch, shared, queries, keys = d.size(1, 2), d.integer(1, 3), d.size(1, 9), d.size(1, 20)
    heads, width = shared * d.integer(1, 2), d.integer(1, 20)
    q, k = d.tensor([batch, heads, queries, width]), d.tensor([batch, shared, keys, width])
    v = d.tensor([batch, shared, keys, d.integer(1, 20)])
    mask = d.tensor([queries, keys]) if d.chance() else None
    d.emit(operator, q, k, v, mask, is_causal=d.integer(0, 1), scale=d.maybe(0.3))


def quantisation(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(1, 4), d.pick(["u1", "i1", "u2", "i2"])
    axis, block = d.axis(len(shape)), d.pick([0, 0, 2, 3])
    blocked = list(shape)
    blocked[axis] = -(-shape[axis] // max(block, 1))
    scale_shape = blocked if block else d.pick([[], [shape[axis]]])
    # Powers of two, since dividing and multiplying by the inverse may round to different sides of a half.
    scale = d.graph.input(np.exp2(d.values(scale_shape, "i4", -7, 0)))
    x = d.tensor(shape) if operator == "QuantizeLinear" else d.tensor(shape, dtype, -120, 120)
    d.emit(operator, x, scale, d.tensor(scale_shape, dtype, -99, 99), axis=axis, block_size=block)


OPERATORS = {
    matmul: "MatMul MatMulInteger",
    gemm: "Gemm",
    einsum: "Einsum",
    conv: "Conv ConvInteger ConvTranspose",
    pool: "AveragePool LpPool MaxPool",
    channel_norm: "BatchNormalization GroupNormalization InstanceNormalization",
    layer_norm: "LayerNormalization RMSNormalization",
    lrn: "LRN",
    resize: "Resize",
    grid_sample: "GridSample",
    recurrent: "GRU LSTM RNN",
    attention: "Attention",
    quantisation: "DequantizeLinear QuantizeLinear",
}
