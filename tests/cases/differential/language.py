"""onnxruntime's operators for hybrids and mixtures of experts, as onnxruntime-genai's builder uses them."""

from typing import Any

import numpy as np

from ..graph import Operand
from .contrib import emit
from .draw import Draw

RULES = ["gated_delta", "gated_delta", "gated", "delta", "linear"]


def head_sizes(d: Draw) -> tuple[int, int]:
    """Of a key and a value: odd ones, and ones that take several threads and panels."""
    return d.pick([1, 3, 8, 21, 64]), d.pick([1, 5, 16, 37])


def linear_attention(d: Draw, operator: str) -> None:
    batch, tokens, (size, width), rule = d.size(1, 2), d.graph.vary(19, 1, 3), head_sizes(d), d.pick(RULES)
    queries, keys, heads = d.pick(
        [(2, 2, 2), (1, 1, 3), (2, 2, 4), (4, 2, 2), (3, 1, 1), (4, 2, 4), (8, 2, 4)]
    )
    bound = size**-0.5  # the delta rule diverges with long keys
    emit(
        d,
        operator,
        d.tensor([batch, tokens, queries * size]),
        d.tensor([batch, tokens, keys * size], low=-bound, high=bound),
        d.tensor([batch, tokens, heads * width]),
        d.tensor([batch, heads, size, width]) if d.chance(0.7) else None,
        d.tensor([batch, tokens, heads * d.pick([1, size])], low=-1, high=0) if "gated" in rule else None,
        d.tensor([batch, tokens, d.pick([1, heads])], low=0, high=1) if "delta" in rule else None,
        outputs=2,
        q_num_heads=queries,
        kv_num_heads=heads,
        update_rule=rule,
        scale=d.maybe(0.3),
    )


def gated_delta_net(d: Draw, operator: str) -> None:
    batch, length, (size, width), rule = d.integer(1, 2), d.graph.vary(11, 1, 3), head_sizes(d), d.pick(RULES)
    groups, tokens = d.integer(1, 2), d.pick([[batch, length], [batch * length]])
    heads, by_key, bound = groups * d.integer(1, 2), d.pick([[], [], [size]]), size**-0.5
    gate = d.pick(["none", "softplus", "qwen", "sigmoid"]) if "gated" in rule else "none"
    shapes = [[groups, size], [groups, size], [heads, width]]
    if d.chance(0.3):
        shapes = [[2 * groups * size + heads * width], [], []]
    emit(
        d,
        operator,
        *(d.tensor(tokens + shape, low=-bound, high=bound) if shape else None for shape in shapes),
        None,
        d.tensor([*tokens, heads, *by_key], low=-1, high=0) if "gated" in rule else None,
        d.tensor([*tokens, heads], low=0, high=1) if "delta" in rule else None,
        d.tensor([batch, heads, width, size]),
        *(d.weights(*shape) if gate != "none" else None for shape in ([heads], [heads, *by_key])),
        outputs=2,
        update_rule=rule,
        gate_activation=gate,
        gate_lower_bound=d.maybe(-2.0),
        beta_activation=d.pick(["none", "sigmoid"]),
        qk_l2_norm=d.integer(0, 1),
        scale=d.maybe(0.3),
    )


def causal_conv_with_state(d: Draw, operator: str) -> None:
    batch, tokens, taps, dilation = d.size(1, 2), d.graph.vary(9, 1, 2), d.integer(1, 5), d.pick([1, 1, 2])
    channels, is_last = d.pick([[1], [8], [13], [3, 4]]), d.chance(0.3)
    count = int(np.prod(channels))

    def rows(length: int) -> Operand:
        return d.tensor([batch, length, *channels] if is_last else [batch, count, length])

    emit(
        d,
        operator,
        rows(tokens),
        d.weights(count, 1, taps),
        d.weights(count) if d.chance() else None,
        rows((taps - 1) * dilation) if d.chance(0.8) else None,
        outputs=2,
        activation=d.pick(["none", "silu"]),
        dilation=dilation,
        channels_last=int(is_last),
    )


def linear_attention_gate(d: Draw, operator: str) -> None:
    shape, has_rate = [d.size(1, 2), d.size(), d.integer(1, 9)], d.chance(0.7)
    a, b = (d.tensor(shape, low=-30, high=30) if is_given else None for is_given in (True, has_rate))
    emit(d, operator, a, d.weights(shape[2]), d.weights(shape[2]), b, outputs=1 + has_rate)


def gated_rms_norm(d: Draw, operator: str) -> None:
    size = d.integer(1, 40)
    shape = [*d.shape(0, 2), size * d.integer(1, 3)]
    attributes = dict(activation=d.pick([None, "swish", "sigmoid"]), epsilon=d.maybe(0.01))
    emit(d, operator, d.tensor(shape), d.weights(size), d.tensor(shape), **attributes)


def gated_add(d: Draw, operator: str) -> None:
    shape = d.shape(1, 3)
    emit(d, operator, d.tensor(shape), d.tensor(shape), d.tensor([*shape[:-1], 1]))


def m_rotary_embedding(d: Draw, operator: str) -> None:
    batch, tokens, heads, sections = d.size(1, 2), d.size(), d.integer(1, 3), d.integers(3, 0, 4)
    sections[0] += 1
    pairs, rest = sum(sections), d.pick([0, 4])
    size = 2 * pairs + rest
    emit(
        d,
        operator,
        d.tensor(d.pick([[batch, tokens, heads * size], [batch, heads, tokens, size]])),
        d.tensor([3, batch, tokens], "i8", 0, 19),
        d.weights(20, pairs),
        d.weights(20, pairs),
        mrope_section=sections,
        mrope_layout=d.integer(0, 1),
        interleaved=d.integer(0, 1),
        scale=d.maybe(0.5),
        num_heads=heads,
        rotary_embedding_dim=2 * pairs if rest else None,
    )


def sliding_cache(d: Draw, _: str) -> None:
    """Each data set is at a length of its own, before the cache first overflows or after."""
    g, window, groups, rotary = d.graph, d.integer(1, 5), d.integer(1, 2), d.chance()
    batch, capacity, heads = d.integer(1, 2), window + d.pick([0, 0, 1, 4]), groups * d.integer(1, 2)
    tokens = g.vary(d.integer(2, 12), 1, 1 if batch > 1 else d.integer(1, 9))
    past = g.vary(0, d.integer(2, 9), d.integer(9, 20))
    lengths = [past + tokens - (2 * (row == 1) if past else 0) for row in range(batch)]
    mask = g.input(np.arange(past + tokens) < np.c_[lengths], "i8")
    y, *presents = g.node(
        "GroupQueryAttention",
        *(d.tensor([batch, tokens, count * 16], low=-1, high=1) for count in (heads, groups, groups)),
        *(g.input(d.values([batch, groups, capacity, 16], "f4", -1, 1)) for _ in "kv"),
        g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), 1), to=6),
        g.Cast(g.Gather(g.Shape(mask), 1), to=6),
        *(d.weights(32, 8) if rotary else None for _ in "cs"),
        None,
        d.tensor([d.pick([1, batch]), heads, tokens, past + tokens]) if d.chance(0.3) else None,
        d.weights(heads),
        domain="com.microsoft",
        outputs=3,
        num_heads=heads,
        kv_num_heads=groups,
        do_rotary=int(rotary),
        local_window_size=window,
        sliding_window_cache=1,
    )
    # The rows after those that it holds are unspecified.
    at_once = capacity - window + 1
    kept = [length + at_once * (max(length - capacity, 0) // -at_once) for length in lengths]
    is_specified = g.input(np.arange(capacity)[:, None] < np.reshape(kept, [batch, 1, 1, 1]))
    g.output([y, *(g.Where(is_specified, present, 0.0) for present in presents)])


def routing(d: Draw, width: int, experts: int) -> tuple[list[Operand], dict[str, Any]]:
    """The input and the router's logits, with ties. The prompt is long enough to be sorted by expert."""
    tokens, activation = (
        d.graph.vary(45, 1, 3),
        d.pick(["swiglu", "swiglu", "relu", "gelu", "silu", "identity"]),
    )
    logits = np.round(np.array(d.values([tokens, experts], "f4", -4, 4)) + np.arange(experts)) / 2
    attributes: dict[str, Any] = dict(k=d.integer(1, min(experts, 3)), activation_type=activation)
    if activation == "swiglu":
        attributes |= dict(swiglu_fusion=1, swiglu_limit=d.maybe(0.7))
        attributes |= dict(activation_alpha=d.maybe(1.702), activation_beta=d.maybe(1.0))
    return [d.tensor(d.pick([[tokens, width], [1, tokens, width]])), d.graph.input(logits)], attributes


def moe(d: Draw, operator: str) -> None:
    width, inner, experts = d.pick([3, 16, 70]), d.pick([1, 8, 37]), d.integer(1, 6)
    operands, attributes = routing(d, width, experts)
    for columns, depth in ((inner * (1 + ("swiglu_fusion" in attributes)), width), (width, inner)):
        operands += [
            d.weights(experts, columns, depth, fan_in=depth),
            d.weights(experts, columns) if d.chance() else None,
        ]
    emit(d, operator, *operands, normalize_routing_weights=d.integer(0, 1), **attributes)


def q_moe(d: Draw, operator: str) -> None:
    block, experts = d.pick([None, 16, 32, 32, 64]), d.integer(2, 6)
    bits = 4 if block else d.pick([2, 4, 8])  # onnxruntime rounds the input of other blocks
    width, inner = ((block or d.pick([12, 32])) * d.integer(1, 3) for _ in "wi")
    operands, attributes = routing(d, width, experts)
    has_zero_points, has_shares, zero_points = d.chance(0.4), d.chance(0.3), []
    for columns, depth in ((inner * (1 + ("swiglu_fusion" in attributes)), width), (width, inner)):
        *grid, last = shape = [experts, columns, depth // block] if block else [experts, columns]
        quants = d.fixed(d.random.integers(256, size=[experts, columns, depth * bits // 8]), "u1")
        scales = d.weights(*shape, fan_in=depth * 4 ** (bits - 1))
        operands += [quants, scales, d.weights(experts, columns) if d.chance() else None]
        packed = d.random.integers(256, size=[*grid, -(-last * bits // 8)])
        zero_points.append(d.fixed(packed, "u1") if has_zero_points else None)
    shares = d.tensor([d.graph.vary(45, 1, 3), experts], low=0.1) if has_shares else None
    attributes |= dict(expert_weight_bits=bits, block_size=block)
    attributes |= dict(normalize_routing_weights=d.integer(0, 1) if has_shares else 1)
    emit(d, operator, *operands, None, None, None, *zero_points, None, shares, **attributes)


OPERATORS = {
    linear_attention: "LinearAttention",
    gated_delta_net: "GatedDeltaNet",
    causal_conv_with_state: "CausalConvWithState",
    linear_attention_gate: "LinearAttentionGate",
    gated_rms_norm: "GatedRMSNorm",
    gated_add: "GatedAdd",
    m_rotary_embedding: "MRotaryEmbedding",
    sliding_cache: "GroupQueryAttention-sliding",
    moe: "MoE",
    q_moe: "QMoE",
}
