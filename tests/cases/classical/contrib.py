"""onnxruntime's rarer operators. Those that it runs only on GPUs have a formula."""

import math
from collections.abc import Iterator

import numpy as np

from ..layout import Array
from .case import RANDOM, Case, Weight, integers, reals

MS = "com.microsoft."


def quantity(*shape: int, dtype: str = "u1") -> list[Weight]:
    """Quants, a scale and a zero point."""
    low = -100 if dtype == "i1" else 0
    parts = integers(low, low + 200, *shape, dtype=dtype), np.array(0.01, "f4"), np.array(low + 97, dtype)
    return [Weight(part) for part in parts]


def quantised() -> Iterator[Case]:
    (x, x_scale, x_zero), (w, w_scale, w_zero) = quantity(2, 3, 8), quantity(8, 24)
    attention = [x.array, w, Weight(reals(24)), x_scale, w_scale, np.array([3, 2], "i4"), x_zero, w_zero]
    yield Case("QAttention", MS + "QAttention", [attention], {"num_heads": 2})
    with_past = [*attention[:5], None, *attention[6:], reals(2, 2, 2, 4, 4)]
    yield Case("QAttention-past", MS + "QAttention", [with_past], {"num_heads": 2, "unidirectional": 1}, 2)
    quants, scales, zeros = zip(
        quantity(9, 8), quantity(5, 8), quantity(2, 8), quantity(8), quantity(8), strict=True
    )
    ids = [integers(0, count, 2, 3, dtype="i4") for count in (9, 2)]
    embedding = [*ids, *quants, np.array([[1, 1, 1], [1, 0, 0]], "i4"), *scales, *zeros]
    yield Case("QEmbedLayerNormalization", MS + "QEmbedLayerNormalization", [embedding], {"epsilon": 1e-5}, 2)
    where = [reals(2, 3) > 0, *quantity(2, 3), *quantity(3), Weight(np.array(0.013, "f4")), x_zero]
    yield Case("QLinearWhere", MS + "QLinearWhere", [where])
    factors = [integers(-20000, 20000, *shape, dtype="i2") for shape in [(2, 3, 4), (4, 5)]]
    yield Case("MatMulInteger16", MS + "MatMulInteger16", [factors])
    window = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "strides": [2, 1]}
    yield Case("NhwcMaxPool", MS + "NhwcMaxPool", [[integers(0, 255, 2, 5, 4, 3, dtype="u1")]], window)


def group_norm(x: Array, gain: Array, shift: Array) -> Array:
    """Of two groups, with the channels last."""
    groups = x.reshape(len(x), -1, 2, x.shape[-1] // 2)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-3)
    return normal.reshape(x.shape) * gain + shift


def diffusion() -> Iterator[Case]:
    x, gain, shift, bias = reals(2, 3, 5, 6), reals(6), reals(6), reals(6)
    norm = {"groups": 2, "epsilon": 1e-3, "activation": 0}

    def silu(*operands: Array) -> Array:
        return (y := group_norm(*operands)) / (1 + np.exp(-y))

    def with_channels_first(x: Array, *rest: Array) -> Array:
        return np.moveaxis(group_norm(np.moveaxis(x, 1, 3), *rest), 3, 1)

    def skip_norm(x: Array, gain: Array, shift: Array, skip: Array, bias: Array) -> tuple[Array, Array]:
        total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
        return group_norm(total, gain, shift), total

    def split_gelu(x: Array, bias: Array) -> Array:
        left, right = np.split(x + bias, 2, -1)
        return left * right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))).astype("f4") / 2

    def conv(x: Array, w: Array, bias: Array) -> Array:
        return (
            np.einsum("nhwcij,mijc->nhwm", np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 2)), w)
            + bias
        )

    yield Case("GroupNorm", MS + "GroupNorm", [[x, gain, shift]], norm | {"activation": 1}, formula=silu)
    first = [[np.moveaxis(x, 3, 1), gain, shift]]
    yield Case(
        "GroupNorm-first", MS + "GroupNorm", first, norm | {"channels_last": 0}, formula=with_channels_first
    )
    skips = [[x, gain, shift, reals(*shape), bias] for shape in [x.shape, (2, 1, 1, 6), (2, 6)]]
    yield Case("SkipGroupNorm", MS + "SkipGroupNorm", skips, norm, 2, formula=skip_norm)
    yield Case("BiasSplitGelu", MS + "BiasSplitGelu", [[x[0], bias]], formula=split_gelu)
    yield Case("BiasAdd", MS + "BiasAdd", [[x[0], bias, x[1]]], formula=lambda *terms: sum(terms))
    yield Case("NhwcConv", MS + "NhwcConv", [[x, Weight(reals(4, 2, 3, 6)), reals(4)]], formula=conv)


def older() -> Iterator[Case]:
    x, gemm = reals(2, 3, 4, 5), [[reals(3, 4), reals(5, 4), reals(5)]]
    for activation, more in {
        "Relu": {},
        "LeakyRelu": {"activation_alpha": 0.3},
        "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
        "Selu": {"activation_alpha": 1.5, "activation_gamma": 0.7},
    }.items():
        settings = {"activation": activation, "transB": 1, "alpha": 0.5, "beta": 2.0} | more
        yield Case(f"FusedGemm-{activation}", MS + "FusedGemm", gemm, settings)
    yield Case("TransposeMatMul", MS + "TransposeMatMul", [[x, x]], {"transA": 1, "alpha": 0.5})
    yield Case("GridSample", MS + "GridSample", [[x, reals(2, 3, 3, 2)]], {"mode": "bilinear"})
    yield Case("Trilu", MS + "Trilu", [[x, np.array(1)]], {"upper": 0})
    swapped = np.array([[0, 2], [4, 0]], "f4")
    yield Case(
        "Inverse",
        MS + "Inverse",
        [[reals(2, 3, 4, 4) + 4 * np.eye(4, dtype="f4")[::-1]], [swapped], [reals(1, 1)]],
    )
    for metric in ["euclidean", "sqeuclidean"]:
        yield Case(f"CDist-{metric}", MS + "CDist", [[reals(5, 3), reals(4, 3)]], {"metric": metric})
    boxes = np.vstack([RANDOM.uniform(-0.2, 1.2, (4, 4)), [0, 0, 1, 1]]).astype("f4")
    crops = [[x, boxes, np.array([1, 0, 1, 1, 0], "i4"), np.array(size, "i4")] for size in ([3, 4], [1, 2])]
    for mode in ["bilinear", "nearest"]:
        yield Case(
            f"CropAndResize-{mode}", MS + "CropAndResize", crops, {"mode": mode, "extrapolation_value": 9.0}
        )
    yield Case("Pad", MS + "Pad", [[x[0, 0], np.array([[1, 0, -1, 2]]), np.array([7], "f4")]])
    yield Case("Range", MS + "Range", [[np.array([2]), np.array([6])]])
    yield Case("Unique", MS + "Unique", [[np.array([2, 1, 1, 3, 4, 3], "f4")]], outputs=3)
    yield Case("ExpandDims", MS + "ExpandDims", [[x, np.array(-2, "i4")]])
    yield Case("GatherND", MS + "GatherND", [[x, np.array([[1, 2], [0, 0]])]])
    yield Case("DynamicSlice", "DynamicSlice", [[x, np.array([1]), np.array([-1]), np.array([3])]], opset=9)
    yield Case("ImageScaler", "ImageScaler", [[x]], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}, opset=9)
    yield Case("Scale", "Scale", [[x]], {"scale": 0.5}, opset=9)
    for name in ["Affine", "ParametricSoftplus", "ScaledTanh"]:
        yield Case(name, name, [[x]], {"alpha": 0.5, "beta": 1.5}, opset=9)


def cases() -> Iterator[Case]:
    for group in (quantised, diffusion, older):
        yield from group()
