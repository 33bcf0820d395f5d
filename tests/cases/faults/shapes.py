"""Odd sizes, ranks from 0 to 7, empty tensors and broadcasting."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph

case = Collection()
Shape = Sequence[int]


@case()
def every_short_length(g: Graph) -> None:
    length = g.vary(*range(1, 20), 255, 257, 1023, 1025)
    x, y = g.data(length), g.data(length)
    g.expect(g.Tanh(g.Mul(x, y)), np.tanh(x * y))
    g.expect(g.Less(x, y), x < y)
    g.expect(g.Softmax(x), ops.softmax(x))
    g.expect(g.ReduceMax(g.Sub(x, 2.0)), x.max(keepdims=True) - 2)
    g.expect(g.ArgMin(x), x.argmin(keepdims=True))
    g.expect(g.ReduceMean(x), x.mean(dtype=float, keepdims=True))


@case(
    scalars=dict(a=(), b=()),
    scalar_and_matrix=dict(a=(), b=(3, 5)),
    one_element_of_higher_rank=dict(a=(3,), b=(1, 1, 1)),
    column_and_row=dict(a=(5, 1), b=(7,)),
    rank_5=dict(a=(2, 1, 3, 1, 5), b=(3, 1, 2, 1)),
    rank_7=dict(a=(2, 1, 2, 1, 3, 1, 2), b=(1, 3, 1, 2, 1, 2, 1)),
    empty=dict(a=(2, 0, 3), b=(1, 3)),
    empty_against_one=dict(a=(2, 1), b=(0,)),
)
def broadcast(g: Graph, a: Shape, b: Shape) -> None:
    x, y = g.data(*a), g.weights(*b)
    g.expect(g.Sub(x, y), x - y)
    g.expect(g.Sub(y, x), y - x)
    g.expect(g.Greater(x, y), x > y)


@case()
def broadcast_only_in_some_runs(g: Graph) -> None:
    x, y = g.data(g.vary(3, 1, 3, 1, 0), 5), g.data(g.vary(3, 3, 1, 1, 1), g.vary(5, 5, 1, 5, 5))
    g.expect(g.Sub(x, y), x - y)


@case(
    condition=dict(shapes=[(3, 1), (2, 3, 5), (2, 3, 5)]),
    first=dict(shapes=[(2, 3, 5), (2, 1, 1), (2, 3, 5)]),
    second=dict(shapes=[(2, 3, 5), (2, 3, 5), (5,)]),
    each_on_its_own_axis=dict(shapes=[(2, 1, 1), (3, 1), (5,)]),
    scalar_condition=dict(shapes=[(), (3, 5), (5,)]),
    scalar_values=dict(shapes=[(3, 5), (), ()]),
)
def where(g: Graph, shapes: Sequence[Shape]) -> None:
    condition = g.data(*shapes[0], dtype=bool)
    for dtype in (np.float32, np.int64, np.uint8):
        x, y = g.data(*shapes[1], dtype=dtype), g.weights(*shapes[2], dtype=dtype)
        g.expect(g.Where(condition, x, y), np.where(condition, x, y))


@case(
    vectors=dict(a=(7,), b=(7,)),
    vector_by_matrix=dict(a=(7,), b=(7, 5)),
    matrix_by_vector=dict(a=(2, 3, 7), b=(7,)),
    vector_by_batch=dict(a=(7,), b=(2, 7, 3)),
    one_row=dict(a=(1, 301), b=(301, 67)),
    odd_sizes=dict(a=(13, 37), b=(37, 19)),
    long_sum=dict(a=(7, 2051), b=(2051, 9)),
    inner_size_1=dict(a=(5, 1), b=(1, 9)),
    both_batches_broadcast=dict(a=(2, 1, 3, 5), b=(3, 5, 7)),
    rank_6=dict(a=(2, 1, 2, 1, 3, 2), b=(1, 3, 1, 2, 2, 5)),
    no_rows=dict(a=(0, 3), b=(3, 5)),
    empty_sum=dict(a=(3, 0), b=(0, 5)),
)
def matmul(g: Graph, a: Shape, b: Shape) -> None:
    x, w = g.data(*a), g.weights(*b, fan_in=max(a[-1], 1))
    g.expect(g.MatMul(x, w), x.astype(float) @ w)


@case()
def matmul_with_changing_rows(g: Graph) -> None:
    x, w, bias = g.data(1, g.vary(1, 2, 5, 1, 6, 7, 0, 13, 64), 21), g.weights(21, 11), g.weights(11)
    g.expect(g.Add(g.MatMul(x, w), bias), x.astype(float) @ w + bias)


@case()
def rank_0(g: Graph) -> None:
    x = g.data()
    g.expect(g.Exp(x), np.exp(x))
    g.expect(g.ReduceSum(x), x)
    g.expect(g.Shape(x), [], np.int64)
    g.expect(g.Size(x), 1)
    g.expect(g.Transpose(x), x)
    g.expect(g.Expand(x, [2, 3]), np.full((2, 3), x))
    g.expect(g.Reshape(g.Unsqueeze(x, [0, 1]), np.zeros(0, np.int64)), x)
    g.expect(g.Gather(g.Reshape(x, [-1]), 0), x)


@case()
def rank_7(g: Graph) -> None:
    x, order = g.data(2, 3, 1, 2, g.vary(3, 2), 2, 3), [6, 0, 4, 2, 1, 5, 3]
    y, turned = g.Transpose(x, perm=order), x.transpose(order)
    g.expect(y, turned)
    g.expect(g.ReduceSum(y, [0, 2, 5], keepdims=0), turned.sum((0, 2, 5), float))
    g.expect(g.Softmax(y, axis=4), ops.softmax(turned, 4))
    g.expect(g.Reshape(y, [6, -1]), turned.reshape(6, -1))
    g.expect(g.Tile(x, [1, 2, 2, 1, 1, 1, 2]), np.tile(x, [1, 2, 2, 1, 1, 1, 2]))


@case()
def sometimes_empty(g: Graph) -> None:
    past, new = g.data(2, g.vary(0, 3, 0, 1), 5), g.data(2, 1, 5)
    g.expect(g.Concat(past, new, past, axis=1), np.concatenate([past, new, past], 1))
    g.expect(g.Relu(g.Transpose(past)), np.maximum(past.T, 0))
    g.expect(g.ReduceSum(past, [1]), past.sum(1, float, keepdims=True))
    g.expect(g.ReduceProd(past, [1]), past.prod(1, float, keepdims=True))
    g.expect(g.ReduceMax(past, [1]), past.max(1, keepdims=True, initial=-np.inf))
    g.expect(g.Softmax(past), ops.softmax(past))
    g.expect(g.Pad(past, [0, 1, 0, 0, 1, 0]), ops.pad(past, [0, 1, 0, 0, 1, 0]))
    g.expect(g.Slice(past, [1], [9], [1]), past[:, 1:9])


@case()
def more_rows_than_workgroups(g: Graph) -> None:
    x = g.data(70001, 2)
    g.expect(g.Softmax(x), ops.softmax(x))
    g.expect(g.ReduceSum(x, [1]), x.sum(1, float, keepdims=True))


@case()
def more_batches_than_workgroups(g: Graph) -> None:
    x = g.data(66001, 1, 2)
    g.expect(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), x @ x.transpose(0, 2, 1))


@case()
def more_inputs_than_buffer_slots(g: Graph) -> None:
    parts = [g.data(3, 5) for _ in range(37)]
    g.expect(g.Concat(*parts, axis=1), np.concatenate(parts, 1))
    g.expect(g.Sum(*parts), np.sum(parts, 0, float))
    g.expect(g.Max(*parts), np.max(parts, 0))
    g.expect(reduce(g.Sub, parts), reduce(np.subtract, parts))


@case()
def more_outputs_than_buffer_slots(g: Graph) -> None:
    x = g.data(2, 57)
    for part, values in zip(
        g.Split(g.Exp(x), axis=1, num_outputs=19, outputs=19), np.split(x, 19, 1), strict=True
    ):
        g.expect(g.Neg(part), -np.exp(values))
