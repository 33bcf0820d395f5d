"""onnxruntime's own operators, as its optimiser and the exporters of language models use them."""

from typing import Any

import numpy as np

from ..graph import Operand
from .draw import Draw


def emit(d: Draw, operator: str, *operands: Operand, **attributes: Any) -> None:
    d.emit(operator, *operands, domain="com.microsoft", **attributes)


def gelu(d: Draw, operator: str) -> None:
    width = d.integer(1, 40)
    biased = operator == "BiasGelu" or (operator == "FastGelu" and d.chance())
    x = d.tensor([*d.shape(0, 2), width], low=-6, high=6)
    alpha = d.maybe(1.0) if operator == "QuickGelu" else None
    emit(d, operator, x, d.weights(width) if biased else None, alpha=alpha)


def fused_conv(d: Draw, operator: str) -> None:
    batch, channels, filters, size = d.size(1, 2), d.integer(1, 5), d.integer(1, 9), d.size(3, 7)
    parameters = {"LeakyRelu": [0.2], "Clip": [-0.5, 1.0], "HardSigmoid": [0.3, 0.4]}
    activation = d.pick(["Relu", "Tanh", "Sigmoid", *parameters])
    emit(
        d,
        operator,
        d.image([batch, channels, size, 5]),
        d.weights(filters, channels, 3, 3, fan_in=9),
        d.weights(filters),
        d.tensor([batch, filters, size, 5]) if d.chance() else None,
        pads=[1, 1, 1, 1],
        activation=activation,
        activation_params=parameters.get(activation),
    )


def fused_matmul(d: Draw, operator: str) -> None:
    batch, sizes = [d.size(1, 3), 2], [d.size(), d.size(), d.size()]
    operands, attributes = [], {}
    for name, matrix in (("A", sizes[:2]), ("B", sizes[1:])):
        attributes |= {f"trans{name}": d.integer(0, 1), f"transBatch{name}": d.integer(0, 1)}
        first, last = matrix[::-1] if attributes[f"trans{name}"] else matrix
        operands.append(
            d.tensor([first, *batch, last] if attributes[f"transBatch{name}"] else [*batch, first, last])
        )
    emit(d, operator, *operands, alpha=d.maybe(0.25), **attributes)


def skip_layer_normalization(d: Draw, operator: str) -> None:
    shape = [d.size(1, 3), d.size(), d.integer(2, 70)]
    skip = d.pick([shape, shape, [1, *shape[1:]], shape[1:]])
    vectors = [
        d.weights(shape[2]) if d.chance() else None for _ in range(1 if "Simplified" in operator else 2)
    ]
    operands = d.tensor(shape), d.tensor(skip), d.weights(shape[2]), *vectors
    y, _, _, total = d.graph.node(
        operator, *operands, outputs=4, domain="com.microsoft", epsilon=d.maybe(0.01)
    )
    d.graph.nodes[-1].output[1:3] = ["", ""]
    d.graph.output([y, total])


def embed_layer_normalization(d: Draw, operator: str) -> None:
    shape, width, segments = [d.size(1, 3), d.size()], d.integer(2, 40), d.chance()
    mask = np.arange(shape[1]) < np.array(d.values([shape[0], 1], "i4", 1, shape[1]))
    emit(
        d,
        operator,
        d.tensor(shape, "i4", 0, 10),
        d.tensor(shape, "i4", 0, 1) if segments else None,
        d.weights(11, width),
        d.weights(7, width),
        d.weights(2, width) if segments else None,
        d.weights(width),
        d.weights(width),
        d.graph.input(mask, "i4") if d.chance() else None,
        d.tensor(shape, "i4", 0, 6) if d.chance() else None,
        outputs=d.integer(2, 3),
    )


def key_mask(d: Draw, batch: int, queries: int, keys: int, kinds: list[str]) -> Operand:
    """It always lets the first key through."""
    kind = d.pick(kinds)
    if kind in ("none", "ends"):
        return d.tensor([batch], "i4", 1, keys) if kind == "ends" else None
    if kind == "ranges":
        return d.graph.input([keys] * batch + [keys // 2] * batch, "i4")
    mask = np.array(d.values([batch, keys] if kind == "keys" else [batch, queries, keys], "i4", 0, 1))
    mask[..., 0] = 1
    return d.graph.input(mask, "i4")


def attention(d: Draw, operator: str) -> None:
    batch, tokens, heads, size, width = (
        d.size(1, 2),
        d.size(),
        d.integer(1, 3),
        d.integer(1, 9),
        d.integer(1, 9),
    )
    cached, causal = d.chance(), d.chance()
    past = d.size() if cached else 0
    sizes = [heads * size, heads * size, heads * (size if cached else d.integer(1, 9))]
    emit(
        d,
        operator,
        d.tensor([batch, tokens, width]),
        d.weights(width, sum(sizes), fan_in=width),
        d.weights(sum(sizes)),
        key_mask(
            d, batch, tokens, past + tokens, ["none", "ends", "keys", "pairs"] + ["ranges"] * (not causal)
        ),
        d.tensor([2, batch, heads, past, size]) if cached else None,
        d.tensor([batch, heads, tokens, tokens]) if not cached and d.chance() else None,
        outputs=1 + cached,
        num_heads=heads,
        qkv_hidden_sizes=None if cached else sizes,
        unidirectional=int(causal),
        scale=d.maybe(0.3),
    )


def multi_head_attention(d: Draw, operator: str) -> None:
    batch, queries, heads, size = d.size(1, 2), d.size(), d.integer(1, 3), d.integer(1, 9)
    form = d.pick(["cross", "cross in heads", "cached"])
    cached = form == "cached"
    keys, past = (queries, d.size(0)) if cached else (d.size(), 0)
    shape = [batch, heads, keys, size] if form == "cross in heads" else [batch, keys, heads * size]
    emit(
        d,
        operator,
        d.tensor([batch, queries, heads * size]),
        d.tensor(shape),
        d.tensor(shape),
        d.weights(3 * heads * size) if d.chance() else None,
        key_mask(d, batch, queries, past + keys, ["none", "ends", "keys", "pairs"]),
        d.tensor([d.pick([1, batch]), d.pick([1, heads]), queries, past + keys]) if d.chance() else None,
        *(d.tensor([batch, heads, past, size]) if cached else None for _ in "kv"),
        outputs=3 if cached else 1,
        num_heads=heads,
        unidirectional=int(cached and d.chance()),
        scale=d.maybe(0.3),
    )


def rotary_embedding(d: Draw, operator: str) -> None:
    batch, tokens, heads, pairs, rest = (
        d.size(1, 2),
        d.size(),
        d.integer(1, 3),
        d.integer(1, 9),
        d.pick([0, 0, 4]),
    )
    size = 2 * pairs + rest
    emit(
        d,
        operator,
        d.tensor(d.pick([[batch, tokens, heads * size], [batch, heads, tokens, size]])),
        d.tensor(d.pick([[1], [batch, tokens]]), "i8", 0, 9),
        d.weights(20, pairs),
        d.weights(20, pairs),
        interleaved=d.integer(0, 1),
        **(dict(num_heads=heads, rotary_embedding_dim=2 * pairs) if rest else {}),
    )


def group_query_attention(d: Draw, operator: str) -> None:
    """A prompt and then single tokens. Sequences fill the past, or differ in length, or leave room in it."""
    g, form = d.graph, d.pick(["full", "full", "ragged", "roomy"])
    batch, groups, size, rotary = d.integer(1, 2), d.integer(1, 2), d.pick([16, 32]), d.chance()
    heads, tokens, past = groups * d.integer(1, 3), g.vary(d.integer(2, 6), 1, 1), g.vary(0, 6, 7)
    if batch == 1 and form == "full":
        tokens = g.vary(4, 1, 3)
    total, held = past + tokens, 12 if form == "roomy" else past
    lengths = [total - (2 * (row == 0) if form == "ragged" and past else 0) for row in range(batch)]
    mask = g.input(np.arange(total) < np.c_[lengths], "i8")
    filled = np.arange(held)[:, None] < np.reshape(lengths, [batch, 1, 1, 1]) - tokens
    widths = [heads, groups, groups] if d.chance() else [heads + 2 * groups, 0, 0]
    emit(
        d,
        operator,
        *(d.tensor([batch, tokens, count * size], low=-1, high=1) if count else None for count in widths),
        *(g.input(d.values([batch, groups, held, size], "f4", -1, 1) * filled) for _ in "kv"),
        g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), 1), to=6),
        g.Cast(g.Gather(g.Shape(mask), 1), to=6),
        *(d.weights(12, pairs) if rotary else None for pairs in [d.pick([8, size // 2])] * 2),
        None,
        d.tensor([batch, d.pick([1, heads]), tokens, total]) if d.chance(0.3) else None,
        d.weights(heads) if d.chance(0.2) else None,
        outputs=3,
        num_heads=heads,
        kv_num_heads=groups,
        do_rotary=int(rotary),
        rotary_interleaved=d.integer(0, 1),
        local_window_size=d.pick([None, None, 3]),
        softcap=d.pick([None, None, 0.7]),
        scale=d.maybe(0.3),
    )


OPERATORS = {
    gelu: "BiasGelu FastGelu Gelu QuickGelu",
    fused_conv: "FusedConv",
    fused_matmul: "FusedMatMul",
    skip_layer_normalization: "SkipLayerNormalization SkipSimplifiedLayerNormalization",
    embed_layer_normalization: "EmbedLayerNormalization",
    attention: "Attention",
    multi_head_attention: "MultiHeadAttention",
    rotary_embedding: "RotaryEmbedding",
    group_query_attention: "GroupQueryAttention",
}
