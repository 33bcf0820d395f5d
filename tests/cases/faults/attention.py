"""Attention as exporters spell it out, near misses that must not be taken for it, and its operators."""

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph, Operand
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


def attended(q: Array, k: Array, v: Array, visible: Array) -> Array:
    """A query that sees no key gives zeros."""
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.astype(float) @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    return np.nan_to_num(ops.softmax(np.where(visible, scores, -np.inf), -1)) @ v


@case()
def attention_operator_zeroes_a_masked_row(g: Graph) -> None:
    g.opset = 23
    q, k, v = g.data(2, 4, 3, 8), g.data(2, 2, g.vary(5, 9), 8), g.data(2, 2, g.vary(5, 9), 8)
    mask = g.data(3, k.shape[2], dtype=bool)
    mask[1] = False
    g.expect(g.Attention(q, k, v, mask), attended(q, k, v, mask))


@case()
def attention_operator_ends_at_the_unpadded_keys(g: Graph) -> None:
    g.opset = 24
    q, k, v = g.data(2, 2, g.vary(3, 1), 8), g.data(2, 2, 7, 8), g.data(2, 2, 7, 8)
    lengths, queries = g.input([g.vary(2, 7), 5]), q.shape[2]
    places = lengths.reshape(2, 1, 1, 1) - queries + np.arange(queries)[:, None]
    y = g.Attention(q, k, v, None, None, None, lengths, is_causal=1)
    g.expect(y, attended(q, k, v, np.arange(7) <= places))


@case(causal=dict(causal=1, right=0), both_sides=dict(causal=0, right=1))
def attention_operator_in_a_window(g: Graph, causal: int, right: int) -> None:
    g.opset = 25
    q, k, v = (g.data(1, 2, 4, 8) for _ in "qkv")
    past = [g.data(1, 2, g.vary(3, 6), 8) for _ in "kv"]
    window = {"left_window_size": 2} | ({"is_causal": 1} if causal else {"right_window_size": right})
    y, *present = g.Attention(q, k, v, None, *past, outputs=3, **window)
    k, v = (np.concatenate(parts, 2) for parts in zip(past, (k, v), strict=True))
    ahead = np.arange(k.shape[2]) - np.arange(k.shape[2])[-4:, None]
    g.expect(y, attended(q, k, v, (ahead >= -2) & (ahead <= right)))
    g.expect(present[0], k)
    g.expect(present[1], v)


def rotated(x: Array, angles: Array) -> Array:
    a, b = np.split(x, 2, -1)
    return np.concatenate(
        [a * np.cos(angles) - b * np.sin(angles), a * np.sin(angles) + b * np.cos(angles)], -1
    )


def grouped(
    g: Graph, *inputs: Operand, total: int, angles: Array, positions: Array | None = None
) -> list[str]:
    """GroupQueryAttention of one rotated head of 16."""
    lengths = g.input([total - 1], np.int32), g.input(total, np.int32)
    options = {"domain": "com.microsoft", "num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
    return g.GroupQueryAttention(
        *inputs, *lengths, np.cos(angles), np.sin(angles), positions, outputs=3, **options
    )


@case()
def grouped_attention_shares_a_cache(g: Graph) -> None:
    """A layer with no keys of its own finds this run's in the past."""
    tokens, total = g.vary((4, 4), (1, 5), (2, 7))
    q, nothing, angles = g.data(1, tokens, 16), g.data(1, 0, 16), g.model_random.uniform(0, 3, (9, 8))
    k, v = g.data(1, 1, total, 16), g.data(1, 1, total, 16)
    y, *present = grouped(g, q, nothing, nothing, k, v, total=total, angles=angles)
    q = rotated(q, angles[total - tokens : total])
    g.expect(y, attended(q[None], k, v, np.tri(total, dtype=bool)[-tokens:])[0])
    g.expect(present[0], k)
    g.expect(present[1], v)


@case()
def grouped_attention_counts_a_prompt_from_its_first_position(g: Graph) -> None:
    q, k, v = (g.data(1, 4, 16) for _ in "qkv")
    positions, angles = g.input([[2, 0, 1, 7]]), g.model_random.uniform(0, 3, (9, 8))
    y, *present = grouped(g, q, k, v, None, None, total=4, angles=angles, positions=positions)
    q, k = (rotated(x, angles[2:6])[None] for x in (q, k))
    g.expect(y, attended(q, k, v[None], np.tri(4, dtype=bool))[0])
    g.expect(present[0], k)
    g.expect(present[1], v[None])
