"""Attention as exporters spell it out, and near misses that must not be taken for it."""

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph
from ..layout import Array

case = Collection()

# Queries and keys for each data set: both sides of every tile, band and block.
LENGTHS = ((1, 2), (1, 37), (3, 9), (4, 1), (5, 5), (13, 31), (1, 1030), (50, 129), (7, 803))


def heads(g: Graph, size: int = 8, value_size: int = 8) -> tuple[Array, Array, Array]:
    queries, keys = g.vary(*LENGTHS)
    batch = g.vary(1, 2)
    return g.data(batch, 3, queries, size), g.data(batch, 3, keys, size), g.data(batch, 3, keys, value_size)


def products(g: Graph, q: Array, k: Array) -> tuple[str, Array]:
    return g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), q.astype(float) @ k.swapaxes(2, 3)


@case(odd=dict(size=5, value_size=3), usual=dict(size=64, value_size=64), wide=dict(size=24, value_size=136))
def attention_with_a_bias(g: Graph, size: int, value_size: int) -> None:
    q, k, v = heads(g, size, value_size)
    node, scores = products(g, q, k)
    bias = g.data(1, *scores.shape[1:])
    y = g.MatMul(g.Softmax(g.Add(g.Div(node, 2.0), bias)), v)
    expected = ops.softmax(scores / 2 + bias, -1) @ v
    merged = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])
    g.expect(merged, expected.swapaxes(1, 2).reshape(len(q), -1, 3 * value_size))


@case()
def attention_replaces_masked_scores(g: Graph) -> None:
    """A fill of -2 still counts, so the mask is not a bias."""
    q, k, v = heads(g)
    node, scores = products(g, q, k)
    mask = g.data(len(q), 1, 1, k.shape[2], dtype=bool)
    y = g.MatMul(g.Softmax(g.Where(mask, g.Tanh(node), -2.0)), v)
    expected = ops.softmax(np.where(mask, np.tanh(scores), -2), -1) @ v
    g.expect(g.Transpose(y, perm=[0, 1, 3, 2]), expected.swapaxes(2, 3))


@case(kept=dict(zeroed=False), zeroed=dict(zeroed=True))
def attention_with_a_row_wholly_masked(g: Graph, zeroed: bool) -> None:
    """As PyTorch exports scaled_dot_product_attention."""
    g.peer_fault = "its softmax of nothing but -inf differs from version to version"
    q, k, v = heads(g)
    hidden = np.where(g.data_random.random((len(q), 3, q.shape[2], k.shape[2])) < 0.3, -np.inf, 0)
    hidden[0, 1, 0] = -np.inf
    node = g.MatMul(g.Mul(q, 0.5), g.Mul(g.Transpose(k, perm=[0, 1, 3, 2]), 0.75))
    node = g.Softmax(g.Add(node, g.input(hidden)))
    weights = ops.softmax(0.375 * q.astype(float) @ k.swapaxes(2, 3) + hidden, -1)
    if zeroed:
        node, weights = g.Where(g.IsNaN(node), 0.0, node), np.nan_to_num(weights)
    g.expect(g.MatMul(node, v), weights @ v)


@case()
def attention_merges_batch_and_heads(g: Graph) -> None:
    """As BART and CLIP do, splitting them again to add the mask."""
    q, k, v = heads(g)
    mask = g.data(len(q), 1, q.shape[2], k.shape[2])

    def merged(x: str | Array) -> str:
        return g.Reshape(x, g.Concat([-1], g.Shape(x, start=2), axis=0))

    node = g.MatMul(merged(q), g.Transpose(merged(k), perm=[0, 2, 1]))
    node = g.Add(g.Reshape(node, g.Concat([-1, 3], g.Shape(node, start=1), axis=0)), mask)
    expected = ops.softmax(q.astype(float) @ k.swapaxes(2, 3) + mask, -1) @ v
    g.expect(g.MatMul(g.Softmax(merged(node)), merged(v)), expected.reshape(-1, *expected.shape[2:]))


@case()
def attention_with_many_masks(g: Graph) -> None:
    q, k, v = heads(g)
    node, scores = products(g, q, k)
    for _ in range(6):
        bias = g.data(k.shape[2])
        node, scores = g.Sub(bias, node), bias - scores
    g.expect(g.MatMul(g.Softmax(node), v), ops.softmax(scores, -1) @ v)


@case(scores=dict(shown=0), weights=dict(shown=1))
def attention_shows_its(g: Graph, shown: int) -> None:
    q, k, v = heads(g)
    node, scores = products(g, q, k)
    stages = (node, scores), (g.Softmax(node), ops.softmax(scores, -1))
    g.expect(g.MatMul(stages[1][0], v), stages[1][1] @ v)
    g.expect(*stages[shown])


@case()
def attention_over_the_queries(g: Graph) -> None:
    q, k, v = heads(g)
    node, scores = products(g, q, k)
    g.expect(g.MatMul(g.Softmax(node, axis=2), v), ops.softmax(scores, 2) @ v)
