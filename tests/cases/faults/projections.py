"""A decoder's products of one row, which may take in the norm before them and share a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph
from ..layout import Array

case = Collection()
Value = tuple[Any, Array]  # a node, and what it should give


def dense(g: Graph, x: Value, width: int, dtype: type) -> Value:
    depth = x[1].shape[-1]
    w = g.weights(depth, width, dtype=dtype, fan_in=depth)
    return g.MatMul(x[0], w), x[1] @ w


def nibbles(packed: Array) -> Array:
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1).astype(int)


def symmetric(g: Graph, x: Value, width: int, dtype: type, has_zero_points: bool = False) -> Value:
    depth, block = x[1].shape[-1], 32
    blocks = -(-depth // block)
    codes = g.weights(width, blocks, block // 2, dtype=np.uint8)
    scales = g.weights(width, blocks, dtype=dtype, fan_in=25 * depth)
    points = g.weights(width, -(-blocks // 2), dtype=np.uint8) if has_zero_points else None
    zeros = 8 if points is None else nibbles(points)[:, :blocks, None]
    w = ((nibbles(codes) - zeros) * scales[..., None].astype(float)).reshape(width, -1)[:, :depth]
    sizes = {"K": depth, "N": width, "bits": 4, "block_size": block}
    return g.MatMulNBits(x[0], codes, scales, points, domain="com.microsoft", **sizes), x[1] @ w.T


def asymmetric(g: Graph, x: Value, width: int, dtype: type) -> Value:
    return symmetric(g, x, width, dtype, has_zero_points=True)


Projection = Callable[[Graph, Value, int, type], Value]
KINDS = {
    f"{project.__name__}_{dtype.__name__}": dict(project=project, dtype=dtype, depth=depth)
    for project, dtype, depth in (
        (dense, np.float32, 37),
        (dense, np.float16, 72),
        (symmetric, np.float32, 96),
        (symmetric, np.float16, 75),
        (asymmetric, np.float32, 75),
        (asymmetric, np.float16, 160),
    )
}


def tokens(g: Graph, depth: int, dtype: type) -> Array:
    return g.data(1, g.vary(1, 3, 1), depth, dtype=dtype)


def rms(x: Array) -> Array:
    return x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + 1e-5)


@case(**KINDS)
def norm_before_three_projections(g: Graph, project: Projection, dtype: type, depth: int) -> None:
    g.opset = 23
    x, scale, bias = tokens(g, depth, dtype), g.weights(depth, dtype=dtype), g.weights(13, dtype=dtype)
    normed = g.RMSNormalization(x, scale), rms(x) * scale
    q, k, v = (project(g, normed, width, dtype) for width in (39, 13, 13))
    g.expect(*q, dtype)
    g.expect(g.Add(k[0], bias), k[1] + bias, dtype)
    g.expect(*v, dtype)


@case(**KINDS)
def norm_before_a_gated_pair(g: Graph, project: Projection, dtype: type, depth: int) -> None:
    """The sum that is normalised is needed again afterwards."""
    x, skip, scale = tokens(g, depth, dtype), tokens(g, depth, dtype), g.weights(depth, dtype=dtype)
    node, _, _, residual = g.SkipSimplifiedLayerNormalization(
        x, skip, scale, epsilon=1e-5, outputs=4, domain="com.microsoft"
    )
    total = x.astype(float) + skip
    gate, up = (project(g, (node, rms(total) * scale), 67, dtype) for _ in range(2))
    gated = g.Mul(g.Mul(gate[0], g.Sigmoid(gate[0])), up[0]), gate[1] * ops.sigmoid(gate[1]) * up[1]
    down = project(g, gated, depth, dtype)
    g.expect(g.Add(down[0], residual), down[1] + total, dtype)


@case(dense=dict(project=dense), blocks=dict(project=asymmetric))
def norm_and_gate_are_outputs_too(g: Graph, project: Projection) -> None:
    x, scale, bias = tokens(g, 64, np.float32), g.weights(64), g.weights(64)
    normed = g.LayerNormalization(x, scale, bias), ops.standardize(x, -1) * scale + bias
    gate, up = (project(g, normed, 21, np.float32) for _ in range(2))
    g.expect(g.Sub(g.Relu(gate[0]), up[0]), np.maximum(gate[1], 0) - up[1])
    g.expect(*gate)
    g.expect(*normed)


@case(dense=dict(project=dense), blocks=dict(project=symmetric))
def projections_that_depend_on_each_other(g: Graph, project: Projection) -> None:
    """They read the same row, but cannot run side by side."""
    x = tokens(g, 64, np.float32)
    first, second = (project(g, (x, x.astype(float)), 64, np.float32) for _ in range(2))
    peak = g.ReduceMax(first[0], [-1]), first[1].max(-1, keepdims=True)
    g.expect(g.Mul(second[0], peak[0]), second[1] * peak[1])
    third = project(g, first, 64, np.float32)
    g.expect(g.Mul(third[0], first[0]), third[1] * first[1])


@case(
    short=dict(depth=32, width=5, block=32, has_zero_points=False),
    ragged=dict(depth=150, width=43, block=64, has_zero_points=True),
    many_blocks=dict(depth=1056, width=131, block=32, has_zero_points=True),
    long_blocks=dict(depth=256, width=70, block=128, has_zero_points=False),
)
def activations_that_fit_8_bits(g: Graph, depth: int, width: int, block: int, has_zero_points: bool) -> None:
    """Rounding them changes nothing, so the kernels for accuracy_level 4 are held to the usual tolerance."""
    g.peer_fault = "it has one scale for a block's activations" if block > 32 else None
    rows, blocks = g.vary(1, 2, 3, 13, 37), -(-depth // block)
    random = np.random.default_rng(rows)
    steps = random.integers(-127, 128, (rows, depth))
    steps[:, ::32], steps[0, :32] = -127, 127
    x = g.input(steps * np.repeat(2.0 ** random.integers(-9, -6, (rows, depth)), 32, 1)[:, :depth])
    codes = g.weights(width, blocks, block // 2, dtype=np.uint8)
    scales = g.weights(width, blocks, fan_in=25 * depth)
    points = g.weights(width, -(-blocks // 2), dtype=np.uint8) if has_zero_points else None
    zeros = 8 if points is None else nibbles(points)[:, :blocks, None]
    w = ((nibbles(codes) - zeros) * scales[..., None].astype(float)).reshape(width, -1)[:, :depth]
    sizes = {"K": depth, "N": width, "bits": 4, "block_size": block, "accuracy_level": 4}
    g.expect(
        g.Relu(g.MatMulNBits(x, codes, scales, points, domain="com.microsoft", **sizes)), (x @ w.T).clip(0)
    )
