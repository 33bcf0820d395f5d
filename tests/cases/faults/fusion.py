"""Nodes that must not be merged, and values that must outlive a fusion."""

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph
from ..layout import Array
from .windows import statistics

case = Collection()


@case()
def twins_differ_in_an_attribute(g: Graph) -> None:
    x = g.data(1, 4, 4, 4)
    for alpha in (0.1, 0.2):
        g.expect(g.LeakyRelu(x, alpha=alpha), np.where(x < 0, alpha * x, x))
    for axis in (1, 2, 3):
        g.expect(g.Softmax(x, axis=axis), ops.softmax(x, axis))
        g.expect(g.ReduceSum(x, [axis], keepdims=0), x.sum(axis, float))
    for order in ([0, 2, 1, 3], [0, 3, 2, 1]):
        g.expect(g.Transpose(x, perm=order), x.transpose(order))
    for start in (0, 1):
        g.expect(g.Slice(x, [start], [start + 2], [2]), x[:, :, start : start + 2])


@case()
def twins_differ_in_a_constant(g: Graph) -> None:
    x = g.data(3, 5)
    for limit in (0.25, 0.5):
        g.expect(g.Clip(x, g.weight(0.0), g.weight(limit)), x.clip(0, limit))
    for zero in (0.0, -0.0):
        g.expect(g.Div(x, g.weight(zero)), x / np.float32(zero))


@case()
def twins_differ_in_type_or_broadcast(g: Graph) -> None:
    for dtype in (np.float32, np.int32, np.uint32):
        x, row, column = g.data(4, 4, dtype=dtype), g.data(1, 4, dtype=dtype), g.data(4, 1, dtype=dtype)
        g.expect(g.Max(x, row), np.maximum(x, row))
        g.expect(g.Max(x, column), np.maximum(x, column))


@case()
def convolutions_share_a_weight(g: Graph) -> None:
    x, w = g.data(1, 5, 6, 6), g.weights(5, 5, 3, 3, fan_in=45)
    for pads in ([2, 0, 0, 2], [0, 2, 2, 0]):
        stats = statistics(g, 5)
        y = g.BatchNormalization(g.Conv(x, w, pads=pads), *stats)
        g.expect(y, ops.batch_norm(ops.conv(x, w, pads=pads), *stats))
    g.expect(g.Conv(x, w, strides=[2, 2]), ops.conv(x, w, strides=[2, 2]))
    g.expect(g.Neg(w), -w)


@case()
def tied_embedding(g: Graph) -> None:
    """The table is large enough for an engine to pack it, and is needed unpacked too."""
    table, ids = g.weights(301, 67, fan_in=67), g.input(g.vary([300, 0, 17], [5]))
    rows, values = g.Gather(table, ids), table[ids].astype(float)
    logits = g.MatMul(rows, g.Transpose(table))
    g.expect(logits, values @ table.T)
    g.expect(g.MatMul(logits, table), values @ table.T @ table)
    g.expect(g.Gemm(rows, table, transB=1, alpha=2.0), 2 * values @ table.T)


@case()
def every_step_after_conv_is_an_output(g: Graph) -> None:
    x, w, stats = g.data(1, 3, 5, g.vary(5, 8)), g.weights(6, 3, 3, 3, fan_in=27), statistics(g, 6)
    y, values = g.Conv(x, w), ops.conv(x, w)
    g.expect(y, values)
    y, values = g.BatchNormalization(y, *stats), ops.batch_norm(values, *stats)
    g.expect(y, values)
    g.expect(g.Relu(y), np.maximum(values, 0))


@case()
def value_before_an_activation_is_reused(g: Graph) -> None:
    x, w, bias = g.data(g.vary(5, 1), 7), g.weights(7, 7), g.weights(7)
    y, values = g.Add(g.MatMul(x, w), bias), x.astype(float) @ w + bias
    g.expect(g.Add(g.MatMul(g.Relu(y), w), y), np.maximum(values, 0) @ w + values)


@case()
def epilogue_broadcasts_or_transposes(g: Graph) -> None:
    x, w, wider = g.data(6, 6), g.weights(6, 6), g.data(3, 1, 6)
    y, values = g.MatMul(x, w), x.astype(float) @ w
    g.expect(g.Add(g.Relu(y), g.Transpose(y)), np.maximum(values, 0) + values.T)
    g.expect(g.Add(g.MatMul(w, x), wider), w.astype(float) @ x + wider)


@case()
def steps_of_a_norm_are_outputs(g: Graph) -> None:
    x = g.data(3, g.vary(13, 40))
    mean = g.ReduceMean(x, [-1])
    centred = g.Sub(x, mean)
    variance = g.ReduceMean(g.Pow(centred, 2.0), [-1])
    g.expect(g.Div(centred, g.Sqrt(g.Add(variance, 1e-5))), ops.standardize(x, -1))
    g.expect(mean, x.mean(-1, float, keepdims=True))
    g.expect(centred, x - x.mean(-1, float, keepdims=True))
    g.expect(variance, x.var(-1, float, keepdims=True))


@case()
def reduction_returns_along_the_other_axis(g: Graph) -> None:
    x = g.data(5, 5)
    g.expect(g.Sub(x, g.ReduceSum(x, [1], keepdims=0)), x - x.sum(1, float))
    g.expect(g.Sub(g.Transpose(x), g.ReduceMax(x, [1])), x.T - x.max(1, keepdims=True))


@case(alone=dict(expose=False), weights_are_an_output=dict(expose=True))
def attention(g: Graph, expose: bool) -> None:
    queries, keys = g.vary((5, 5), (1, 6), (1, 7), (9, 33))
    q, k, v = g.data(2, 3, queries, 6), g.data(2, 3, keys, 6), g.data(2, 3, keys, 10)
    mask = g.input(np.where(np.arange(2 * keys).reshape(2, 1, 1, keys) % 3 == 1, -1e4, 0))
    weights = g.Softmax(g.Add(g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), 0.4), mask))
    values = ops.softmax(0.4 * q.astype(float) @ k.swapaxes(2, 3) + mask)
    g.expect(g.MatMul(weights, v), values @ v)
    if expose:
        g.expect(weights, values)


@case()
def parts_of_a_concat_live_on(g: Graph) -> None:
    x, w = g.data(1, 3, 4, g.vary(4, 5)), g.weights(3, 3, 1, 1)
    y, values = g.Conv(x, w), ops.conv(x, w)
    inner, joined = g.Concat(y, x, y, axis=1), np.concatenate([values, x, values], 1)
    g.expect(g.Concat(inner, g.Neg(inner), axis=3), np.concatenate([joined, -joined], 3))
    g.expect(g.Concat(x, y, axis=2), np.concatenate([x, values], 2))
    g.expect(g.Flatten(y), values.reshape(1, -1))


@case()
def outputs_that_no_kernel_writes(g: Graph) -> None:
    x, w = g.data(2, 3), g.weights(3)
    y = g.Neg(x)
    for output, values in ((x, x), (w, w), (y, -x), (g.Identity(y), -x), (g.Identity(x), x), (g.Neg(x), -x)):
        g.expect(output, values)
    g.expect(g.Reshape(y, [3, 2]), -x.reshape(3, 2))


@case()
def casts_that_look_redundant(g: Graph) -> None:
    x = g.input([0.4, -1.7, 2.5, 300.9, 0.0])
    g.expect(g.Cast(g.Cast(x, to=6), to=1), np.trunc(x))
    g.expect(g.Cast(g.Cast(x, to=9), to=1), x != 0, np.float32)
    g.expect(g.Cast(g.Cast(g.Cast(x, to=6), to=3), to=6), x.astype(np.int32).astype(np.int8), np.int32)


def encoder_layer(g: Graph, x: Array) -> tuple[str, Array]:
    """Self-attention with two heads, a residual, a norm and a projection, on [batch, length, 8]."""
    weights = [g.weights(8, 8, fan_in=8) for _ in range(4)]
    batch, length, _ = x.shape
    heads = [g.Transpose(g.Reshape(g.MatMul(x, w), [0, 0, 2, 4]), perm=[0, 2, 1, 3]) for w in weights[:3]]
    scores = g.Softmax(g.MatMul(heads[0], g.Transpose(heads[1], perm=[0, 1, 3, 2])), axis=-1)
    mixed = g.Add(g.Reshape(g.Transpose(g.MatMul(scores, heads[2]), perm=[0, 2, 1, 3]), [0, 0, 8]), x)
    centred = g.Sub(mixed, g.ReduceMax(mixed, [-1]))

    q, k, v = ((x @ w).reshape(batch, length, 2, 4).transpose(0, 2, 1, 3) for w in weights[:3])
    sums = (ops.softmax(q @ k.swapaxes(2, 3), -1) @ v).transpose(0, 2, 1, 3).reshape(x.shape) + x
    return g.Add(g.MatMul(centred, weights[3]), mixed), (sums - sums.max(-1, keepdims=True)) @ weights[
        3
    ] + sums


@case(first={"tokens": (0,)}, last={"tokens": (-1,)}, both={"tokens": (0, -1)})
def only_some_tokens_are_read(g: Graph, tokens: tuple[int, ...]) -> None:
    y, expected = encoder_layer(g, g.data(g.vary(2, 3, 1, 2), g.vary(5, 7, 4, 1), 8))
    for token in tokens:
        g.expect(g.Gather(y, token, axis=1), expected[:, token])


@case()
def a_difference_of_pooled_values_is_scaled_afterwards(g: Graph) -> None:
    x, base = g.data(1, 3, 4, 4), np.float32(1e6)
    largest = (x + base).reshape(1, 3, 2, 2, 2, 2).max((3, 5))
    pooled = g.MaxPool(g.input(x + base), kernel_shape=[2, 2], strides=[2, 2])
    g.expect(g.Mul(g.Sub(pooled, g.weight(base)), g.weight(0.7)), (largest - base) * 0.7)


@case()
def concats_extend_earlier_ones(g: Graph) -> None:
    x = g.data(g.vary(2, 3, 5), 3, 4)
    parts, values = [x, g.Neg(x)], [x, -x]
    for _ in range(3):
        parts.append(g.Sin(g.Concat(*parts, axis=1)))
        values.append(np.sin(np.concatenate(values, 1)))
    g.expect(g.Concat(*parts, axis=1), np.concatenate(values, 1))
    g.expect(g.Concat(*parts[:2], x, axis=2), np.concatenate([x, -x, x], 2))
