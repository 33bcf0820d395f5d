"""Forms of the language models' operators that onnxruntime's CPU refuses or rounds, and their real widths."""

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph, Operand
from ..layout import Array
from .attention import attended, rotated

case = Collection()
MICROSOFT = {"domain": "com.microsoft"}
EXPERTS, CHOICES = 5, 2


def rms_normalized(x: Array, gain: Array, epsilon: float) -> Array:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * gain


@case()
def grouped_attention_normalises_its_heads(g: Graph) -> None:
    tokens, angles = g.vary(5, 1), g.model_random.uniform(0, 3, (9, 8))
    q, k, v = (g.data(1, tokens, 16) for _ in "qkv")
    lengths, gains = (
        (g.input([tokens - 1], np.int32), g.input(tokens, np.int32)),
        (g.weights(16), g.weights(16)),
    )
    inputs = q, k, v, None, None, *lengths, np.cos(angles), np.sin(angles), *[None] * 5, *gains
    options = dict(num_heads=1, kv_num_heads=1, do_rotary=1, qk_norm_epsilon=0.1, k_norm_epsilon=0.5)
    y, present, _ = g.GroupQueryAttention(*inputs, outputs=3, **options, **MICROSOFT)
    q = rotated(rms_normalized(q, gains[0], 0.1), angles[:tokens])[None]
    k = rotated(rms_normalized(k, gains[1], 0.5), angles[:tokens])[None]
    g.expect(y, attended(q, k, v[None], np.tri(tokens, dtype=bool))[0])
    g.expect(present, k)


@case(
    float32=dict(dtype=np.float32, size=128),
    float16=dict(dtype=np.float16, size=128),
    odd=dict(dtype=np.float32, size=150),
)
def linear_attention_of_wide_heads(g: Graph, dtype: type, size: int) -> None:
    tokens, heads = g.vary(20, 1), 2
    q, k = (g.input(g.data_random.normal(0, size**-0.5, (1, tokens, heads * size)), dtype) for _ in "qk")
    v, past = g.data(1, tokens, heads * size, dtype=dtype), g.data(1, heads, size, size, dtype=dtype)
    decay, beta = (
        g.input(g.data_random.uniform(0, 1, (1, tokens, heads)) * sign, dtype) for sign in (-0.2, 1)
    )
    y, present = g.LinearAttention(
        q, k, v, past, decay, beta, outputs=2, q_num_heads=heads, kv_num_heads=heads, scale=1.0, **MICROSOFT
    )
    state, rows = past[0].astype(float), []
    for query, key, value, log, rate in zip(
        *(x.astype(float).reshape(tokens, heads, 1, -1) for x in (q, k, v, decay, beta)), strict=True
    ):
        state = state * np.exp(log)
        state = state + key.swapaxes(1, 2) * rate * (value - key @ state)
        rows.append(query @ state)
    g.expect(y, np.reshape(rows, v.shape), dtype)
    g.expect(present, state[None], dtype)


def quantised_experts(
    g: Graph, columns: int, depth: int, bits: int, block: int
) -> tuple[list[Operand], Array]:
    """The weights, scales and bias that QMoE takes, and the matrices that they stand for."""
    codes = g.model_random.integers(2**bits, size=(EXPERTS, columns, depth))
    packed = (codes.reshape(EXPERTS, columns, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1)
    scales = g.weights(EXPERTS, columns, depth // block, fan_in=depth * 4 ** (bits - 1))
    return [g.weight(packed, np.uint8), scales, None], (codes - 2 ** (bits - 1)) * scales.repeat(block, -1)


def chosen(matrices: Array, choices: Array, x: Array) -> Array:
    """x is [tokens, choices or 1, depth]."""
    return (matrices[choices] @ x[..., None])[..., 0]


def routed(
    g: Graph, width: int, normalises: int, dtype: type = np.float32
) -> tuple[list[Array], Array, Array]:
    """The operands, the choices, and their shares. One expert gets every token, and one gets none."""
    tokens = g.vary(70, 1, 4)
    x, bias = g.data(tokens, width, dtype=dtype), [0, 3, 0, -3, 0]
    logits = g.input(g.data_random.uniform(-1, 1, (tokens, EXPERTS)) + bias, dtype)
    choices = logits.argsort(kind="stable")[:, -CHOICES:]
    shares = np.take_along_axis(ops.softmax(logits.astype(float)), choices, 1)[..., None]
    return [x, logits], choices, shares / shares.sum(1, keepdims=True) if normalises else shares


@case(
    two_bits=dict(bits=2, block=64, normalises=1),
    eight_bits=dict(bits=8, block=32, normalises=1),
    raw_shares=dict(bits=4, block=32, normalises=0),
)
def quantised_mixture(g: Graph, bits: int, block: int, normalises: int) -> None:
    g.peer_fault = "it rounds the input of 2-bit and 8-bit blocks, and always normalises the shares"
    inputs, choices, shares = routed(g, 128, normalises)
    (first, up), (second, down) = (
        quantised_experts(g, 64, 128, bits, block),
        quantised_experts(g, 128, 64, bits, block),
    )
    options = dict(expert_weight_bits=bits, block_size=block, normalize_routing_weights=normalises)
    y = g.QMoE(*inputs, *first, *second, k=CHOICES, **options, **MICROSOFT)
    hidden = chosen(up, choices, inputs[0][:, None]).clip(0)
    g.expect(y, (chosen(down, choices, hidden) * shares).sum(1))


@case(
    halves=dict(activation="swiglu", is_fused=True, dtype=np.float32),
    third_projection=dict(activation="silu", is_fused=False, dtype=np.float32),
    geglu_in_float16=dict(activation="geglu", is_fused=True, dtype=np.float16),
)
def gated_mixture(g: Graph, activation: str, is_fused: bool, dtype: type) -> None:
    inputs, choices, shares = routed(g, 24, 1, dtype)
    first, down = (
        g.weights(EXPERTS, 20 * (1 + is_fused), 24, dtype=dtype, fan_in=24),
        g.weights(EXPERTS, 24, 20, dtype=dtype, fan_in=20),
    )
    third = None if is_fused else g.weights(EXPERTS, 20, 24, dtype=dtype, fan_in=24)
    options = dict(activation_type=activation, swiglu_fusion=2 * is_fused, normalize_routing_weights=1)
    y = g.MoE(*inputs, first, None, down, None, third, k=CHOICES, **options, **MICROSOFT)
    both = first if third is None else np.concatenate([first, third], 1)
    gate, up = np.split(chosen(both, choices, inputs[0][:, None].astype(float)), 2, -1)
    slope = 2 * np.sqrt(2 / np.pi) * (1 + 0.044715 * gate**2) if activation == "geglu" else 1
    g.expect(y, (chosen(down, choices, gate * ops.sigmoid(slope * gate) * up) * shares).sum(1), dtype)
