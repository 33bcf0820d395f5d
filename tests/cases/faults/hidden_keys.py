"""Attention that hides keys: from a query altogether, or in stretches that a kernel may skip."""

from typing import Any

import numpy as np

from onnx import TensorProto, helper

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph, Operand, onnx_type
from ..layout import Array

case = Collection()
MICROSOFT = "com.microsoft"
TYPES = dict(float32=dict(dtype=np.float32), float16=dict(dtype=np.float16))
HEADS, SIZE = 2, 8


def scores_of(q: Array, k: Array) -> Array:
    return q.astype(float) @ k.repeat(q.shape[1] // k.shape[1], 1).swapaxes(2, 3) / q.shape[3] ** 0.5


def weighted(scores: Array, v: Array, sinks: Array | float = -np.inf) -> Array:
    """Zeros where every score is minus infinity, and NaN where one is NaN."""
    column = np.broadcast_to(np.reshape(sinks, (-1, 1, 1)), (*scores.shape[:3], 1))
    weights = ops.softmax(np.concatenate([scores, column], -1))[..., :-1]
    sees_nothing = (scores == -np.inf).all(-1, keepdims=True)
    return np.where(sees_nothing, 0, weights) @ v.repeat(scores.shape[1] // v.shape[1], 1)


def split(x: Array) -> Array:
    return x.reshape(*x.shape[:2], -1, SIZE).swapaxes(1, 2)


def merged(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def grouped(g: Graph, *inputs: Operand, lengths: list[int], extra: list[Operand], **options: Any) -> Any:
    """GroupQueryAttention, with all its outputs. `extra` is the bias, then the sinks."""
    sizes = g.input(np.subtract(lengths, 1), np.int32), g.input(max(lengths), np.int32)
    return g.GroupQueryAttention(
        *inputs, *sizes, None, None, None, *extra, outputs=3, domain=MICROSOFT, **options
    )


# ---- Left padding. Each function takes x [batch, tokens, width] as the queries, the keys and the values.


def standard(g: Graph, x: Array, bias: Array) -> Any:
    g.opset = 23
    return g.Attention(x, x, x, bias, q_num_heads=HEADS, kv_num_heads=HEADS, is_causal=1)


def flex(g: Graph, x: Array, bias: Array) -> Any:
    g.opset = 26
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("raw", "biased")]
    addend = g.Cast(bias, to=TensorProto.FLOAT)
    modifier = helper.make_graph([helper.make_node("Add", ["raw", addend], ["biased"])], "bias", *ports)
    heads = g.Transpose(g.Reshape(x, [0, 0, HEADS, SIZE]), perm=[0, 2, 1, 3])
    options = {"score_mod": modifier, "softmax_precision": TensorProto.FLOAT}
    y = g.FlexAttention(heads, heads, heads, domain="ai.onnx.preview", **options)
    return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])


def projecting(g: Graph, x: Array, bias: Array) -> Any:
    weights = np.tile(np.eye(HEADS * SIZE, dtype=x.dtype), 3)
    zeros = np.zeros(3 * HEADS * SIZE, x.dtype)
    return g.Attention(x, weights, zeros, None, None, bias, num_heads=HEADS, domain=MICROSOFT)


def multi_head(g: Graph, x: Array, bias: Array) -> Any:
    return g.MultiHeadAttention(x, x, x, None, None, bias, num_heads=HEADS, domain=MICROSOFT)


def group_query(g: Graph, x: Array, bias: Array) -> Any:
    heads = {"num_heads": HEADS, "kv_num_heads": HEADS}
    return grouped(g, x, x, x, None, None, lengths=[x.shape[1]] * len(x), extra=[bias], **heads)[0]


def left_padding(g: Graph) -> Array:
    """A causal bias for two sequences, the first of them padded."""
    tokens, padding = g.vary((5, 2), (1, 1), (70, 66))
    visible = np.tri(tokens, dtype=bool) & (np.arange(tokens) >= np.reshape([padding, 0], (2, 1, 1, 1)))
    return np.where(visible, 0, -np.inf)


@case(
    **{
        f"{operator.__name__}_{name}": dict(operator=operator, **arguments)
        for operator in (standard, flex, projecting, multi_head, group_query)
        for name, arguments in TYPES.items()
    }
)
def left_padded_attention(g: Graph, operator: Any, dtype: type) -> None:
    """The last query of the second sequence has a NaN in a score that it sees."""
    g.peer_fault = "what it gives for a query that sees no key differs from operator to operator"
    bias = left_padding(g)
    bias[1, 0, -1, 0] = np.nan
    x = g.data(2, bias.shape[2], HEADS * SIZE, dtype=dtype)
    heads = split(x)
    y = operator(g, x, g.input(bias, dtype))
    g.expect(y, merged(weighted(scores_of(heads, heads) + bias, heads)), dtype)


@case(**TYPES)
def left_padded_attention_keeps_a_nan_query(g: Graph, dtype: type) -> None:
    g.opset, g.peer_fault = 23, "it adds a boolean mask as a finite bias"
    bias = left_padding(g)
    q, k, v = (g.data(2, HEADS, bias.shape[2], SIZE, dtype=dtype) for _ in "qkv")
    q[1, 0, 0, 3] = np.nan
    y = g.Attention(q, k, v, g.input(bias == 0))
    g.expect(y, weighted(np.where(bias == 0, scores_of(q, k), -np.inf), v), dtype)


@case(**TYPES)
def left_padded_attention_spelled_out_is_nan(g: Graph, dtype: type) -> None:
    g.peer_fault = "its softmax of nothing but -inf differs from version to version"
    bias = left_padding(g)
    q, k, v = (g.data(2, HEADS, bias.shape[2], SIZE, dtype=dtype) for _ in "qkv")
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), dtype(SIZE**-0.5))
    y = g.MatMul(g.Softmax(g.Add(scores, g.input(bias, dtype))), v)
    g.expect(y, ops.softmax(scores_of(q, k) + bias) @ v, dtype)


# ---- Sizes that span several bands of queries and blocks of keys


def places(lengths: Array, queries: int) -> Array:
    """Of each sequence's last queries among its keys."""
    return np.reshape(lengths, (-1, 1, 1, 1)) - queries + np.arange(queries)[:, None]


def sharp(g: Graph, *shape: int, dtype: type) -> Array:
    """Queries under which a few keys take most of the weight, so that a wrong one shows."""
    return g.input(g.data_random.uniform(-6, 6, shape), dtype)


@case(
    causal=dict(dtype=np.float32, left=-1, right=0),
    window=dict(dtype=np.float32, left=45, right=0),
    both_sides=dict(dtype=np.float32, left=130, right=9),
    float16=dict(dtype=np.float16, left=45, right=0),
)
def long_attention_with_lengths(g: Graph, dtype: type, left: int, right: int) -> None:
    g.opset = 25
    queries, lengths = g.vary(1, 3, 70, 70), g.vary([300, 1], [129, 257], [300, 131], [40, 256])
    q = sharp(g, 2, 4, queries, SIZE, dtype=dtype)
    k, v = (g.data(2, 2, 300, SIZE, dtype=dtype) for _ in "kv")
    sides = {"left_window_size": left} | ({"right_window_size": right} if right else {"is_causal": 1})
    y = g.Attention(q, k, v, None, None, None, g.input(lengths), softcap=3.0, **sides)
    ahead = np.arange(300) - places(np.array(lengths), queries)
    visible = (ahead <= right) & (np.arange(300) < np.reshape(lengths, (2, 1, 1, 1)))
    visible &= (ahead >= -left) | (left < 0)
    g.expect(y, weighted(np.where(visible, 3 * np.tanh(scores_of(q, k) / 3), -np.inf), v), dtype)


@case(
    sinks=dict(dtype=np.float32, window=-1, cap=0),
    window=dict(dtype=np.float32, window=100, cap=2),
    float16=dict(dtype=np.float16, window=37, cap=2),
)
def long_grouped_attention(g: Graph, dtype: type, window: int, cap: float) -> None:
    queries, total = g.vary((1, 300), (3, 300), (70, 300), (1, 1100), (1, 20), (131, 131))
    q = sharp(g, 1, queries, 6 * SIZE, dtype=dtype)
    new = [g.data(1, queries, 2 * SIZE, dtype=dtype) for _ in "kv"]
    past = [g.data(1, 2, total - queries, SIZE, dtype=dtype) for _ in "kv"]
    sinks = g.weight([-30, -1, 0, 2, 5, 12], dtype)
    options = {"num_heads": 6, "kv_num_heads": 2, "local_window_size": window, "softcap": float(cap)}
    y, *present = grouped(g, q, *new, *past, lengths=[total], extra=[None, sinks], **options)
    k, v = (np.concatenate([old, split(rows)], 2) for old, rows in zip(past, new, strict=True))
    ahead, scores = np.arange(total) - places(np.array(total), queries), scores_of(split(q), k)
    visible = (ahead <= 0) & ((ahead > -window) | (window < 0))
    scores = np.where(visible, cap * np.tanh(scores / cap) if cap else scores, -np.inf)
    g.expect(y, merged(weighted(scores, v, sinks)), dtype)
    g.expect(present[0], k)
    g.expect(present[1], v)


def repeat_kv(g: Graph, x: Operand) -> Any:
    """Each of two heads three times, as Llama's exports have it."""
    return g.Reshape(g.Expand(g.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]), [0, 6, -1, SIZE])


@case(**TYPES)
def long_attention_repeats_its_keys(g: Graph, dtype: type) -> None:
    """The softmax is in float32 whatever the model's type."""
    queries = g.vary(1, 3, 70)
    q = sharp(g, 1, 6, queries, SIZE, dtype=dtype)
    k, v = (g.data(1, 2, 300, SIZE, dtype=dtype) for _ in "kv")
    bias = g.input(np.where(np.arange(300) <= places(np.array(300), queries), 0, np.finfo(dtype).min), dtype)
    scores = g.Mul(g.MatMul(q, g.Transpose(repeat_kv(g, k), perm=[0, 1, 3, 2])), dtype(SIZE**-0.5))
    weights = g.Cast(g.Softmax(g.Cast(g.Add(scores, bias), to=TensorProto.FLOAT)), to=onnx_type(dtype))
    g.expect(g.MatMul(weights, repeat_kv(g, v)), weighted(scores_of(q, k) + bias, v), dtype)


@case(plain=dict(repeats=False), repeating=dict(repeats=True))
def long_attention_in_qdq(g: Graph, repeats: bool) -> None:
    """The scales are powers of two, so the scores are exact. A weight that is near a tie has no value."""

    def requantised(node: Operand, x: Array, scale: float, zero: int) -> tuple[Any, Array]:
        codes = g.QuantizeLinear(node, scale, np.uint8(zero))
        values = ((np.rint(x / scale) + zero).clip(0, 255) - zero) * scale
        return g.DequantizeLinear(codes, scale, np.uint8(zero)), values

    shape = (1, 2 if repeats else 6, g.vary(300, 37, 140), SIZE)
    queries, keys = sharp(g, 1, 6, g.vary(1, 3, 20), SIZE, dtype=np.float32), g.data(*shape)
    values = g.data(*shape)
    (q, a), (k, b) = requantised(queries, queries, 2**-4, 120), requantised(keys, keys, 2**-7, 128)
    group = 6 // shape[1]
    products = g.MatMul(q, g.Transpose(repeat_kv(g, k) if repeats else k, perm=[0, 1, 3, 2]))
    scores, c = requantised(products, a @ b.repeat(group, 1).swapaxes(2, 3), 2**-3, 100)
    exact = ops.softmax(c)
    near_tie = abs(exact * 256 % 1 - 0.5) < 2e-3
    values[near_tie.reshape(*shape[:2], -1, shape[2]).any(2)] = 0
    (weights, d), (v, e) = (
        requantised(g.Softmax(scores), exact, 2**-8, 0),
        requantised(values, values, 2**-7, 128),
    )
    g.expect(g.MatMul(weights, repeat_kv(g, v) if repeats else v), d @ e.repeat(group, 1))
