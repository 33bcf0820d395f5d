"""Forms of operators that onnx's own suite does not reach."""

import numpy as np

import onnx

from ..checked import Collection
from ..graph import Graph
from .windows import Shape

case = Collection()


@case(
    three_operands=dict(equation="ij,jk,kl->li", shapes=[(2, 3), (3, 4), (4, 5)]),
    label_in_all_operands=dict(equation="ab,bc,b->ca", shapes=[(2, 3), (3, 4), (3,)]),
    implicit_order=dict(equation="bA, c", shapes=[(2, 3), (4,)]),
    broadcast_ellipsis=dict(equation="...ij,...jk", shapes=[(2, 1, 3, 4), (5, 4, 2)]),
    inner_ellipsis=dict(equation="i...j,j->...i", shapes=[(2, 3, 4, 5), (5,)]),
    broadcast_contraction=dict(equation="ij,jk->ik", shapes=[(2, 1), (3, 4)]),
    split_diagonal=dict(equation="ijiki,j->ki", shapes=[(3, 2, 3, 4, 3), (2,)]),
    summed_alone=dict(equation="ijk,kl->l", shapes=[(2, 3, 4), (4, 5)]),
    scalar=dict(equation=",ii->", shapes=[(), (3, 3)]),
    empty_contraction=dict(equation="ij,jk->ik", shapes=[(2, 0), (0, 4)]),
)
def einsum(g: Graph, equation: str, shapes: list[Shape]) -> None:
    operands = [g.data(*shape) for shape in shapes]
    g.expect(g.Einsum(*operands, equation=equation), np.einsum(equation, *operands))


@case()
def determinants(g: Graph) -> None:
    size = g.vary(3, 7, 1, 2)
    x = g.data(2, 3, size, size)
    x[0, 0] = np.eye(size)[::-1]  # every pivot needs a swap
    x[0, 1, :, 0] = 0  # no pivot at all
    g.expect(g.Det(x), np.linalg.det(x))


@case(
    up=dict(mode="up", saturate=1, exponents=[-127, -127, -126, -126, 0, 1, 1, 127, 127, np.nan]),
    down=dict(mode="down", saturate=1, exponents=[-127, -127, -127, -127, 0, 0, 0, 127, 127, np.nan]),
    nearest=dict(mode="nearest", saturate=0, exponents=[np.nan, -127, -127, -126, 0, 0, 1, *[np.nan] * 3]),
)
def cast_to_powers_of_two(g: Graph, mode: str, saturate: int, exponents: list[float]) -> None:
    g.opset = 24
    least = 2.0**-127
    x = g.input([0, least, 1.25 * least, 1.5 * least, 1, 1.25, 1.5, 3e38, np.inf, np.nan])
    y = g.Cast(x, to=onnx.TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate)
    # As logarithms, since the absolute tolerance would hide the smallest.
    g.expect(g.Log(g.Cast(y, to=onnx.TensorProto.DOUBLE)), np.multiply(exponents, np.log(2)), np.float64)


@case()
def range_up_to_a_length_cast_to_float(g: Graph) -> None:
    x = g.data(g.vary(5, 8, 1, 0))
    length = g.Cast(g.Size(x), to=onnx.TensorProto.FLOAT)
    g.expect(g.Range(0.0, length, 2.0), np.arange(0.0, len(x), 2))
    g.expect(g.Range(length, -1.0, -3.0), np.arange(len(x), -1.0, -3))
    g.expect(g.Range(0.5, length, 0.75), np.arange(0.5, len(x), 0.75))


@case()
def reshape_infers_beside_an_empty_axis(g: Graph) -> None:
    x = g.data(g.vary(2, 0), 3, 4)
    g.expect(g.Reshape(x, [0, -1]), x.reshape(len(x), 12))


@case()
def window_overhangs_its_input(g: Graph) -> None:
    x = g.data(2, 3, g.vary(5, 3, 2))
    window = {"kernel_shape": [4], "strides": [4]}
    g.expect(g.MaxPool(x, **window), x[..., :4].max(2, keepdims=True))
    g.expect(g.AveragePool(x, **window), x[..., :4].mean(2, keepdims=True))


@case()
def unpooling_an_odd_size_restores_the_maxima(g: Graph) -> None:
    x, window = g.data(2, 3, 5, 5), {"kernel_shape": [2, 2], "strides": [2, 2]}
    maxima = x[..., :4, :4].reshape(2, 3, 2, 2, 2, 2).max((3, 5)).repeat(2, 2).repeat(2, 3)
    kept = x == np.pad(maxima, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    g.expect(g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), x.shape, **window), x * kept)


@case()
def group_norm_with_a_scale_for_each_group(g: Graph) -> None:
    g.opset = 18
    x, scale, bias = g.data(2, 6, g.vary(3, 4)), g.weights(2), g.weights(2)
    groups = x.reshape(2, 2, -1)
    y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    y = y * scale[:, None] + bias[:, None]
    g.expect(g.GroupNormalization(x, scale, bias, num_groups=2), y.reshape(x.shape))


@case()
def first_opset_of_cast_and_tile(g: Graph) -> None:
    g.opset = 1
    x = g.data(2, g.vary(3, 4))
    g.expect(g.Cast(x, to="DOUBLE"), x, np.float64)
    g.expect(g.Tile(x, 3.0, 1.0), np.tile(x, (1, 3)))


@case(by_channel=dict(across=0, scaled=0), across_channels=dict(across=1, scaled=1))
def mean_variance_norm_before_opset_9(g: Graph, across: int, scaled: int) -> None:
    g.opset = 8
    x, axes = g.data(2, 3, 4, g.vary(5, 2)), (0, 1, 2, 3) if across else (0, 2, 3)
    y = (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) if scaled else 1)
    g.expect(g.MeanVarianceNormalization(x, across_channels=across, normalize_variance=scaled), y)


@case()
def default_domain_not_imported(g: Graph) -> None:
    """Its newest opset is meant, whose Softmax covers the last axis alone."""
    g.rewrite = lambda model: model.opset_import[0].CopyFrom(onnx.helper.make_opsetid("com.microsoft", 1))
    x = g.data(2, 3, 4)
    g.expect(g.Softmax(x), np.exp(x) / np.exp(x).sum(2, keepdims=True))


@case()
def resize_aligns_corners_at_a_fractional_length(g: Graph) -> None:
    x = g.data(2, g.vary(4, 9))
    places = np.linspace(0, x.shape[1] - 1, int(0.6 * x.shape[1]))
    y = g.Resize(x, None, [1.0, 0.6], mode="linear", coordinate_transformation_mode="align_corners")
    g.expect(y, [np.interp(places, range(len(row)), row) for row in x])


@case()
def clip_with_one_bound_leaves_no_infinity(g: Graph) -> None:
    x, largest = g.input([-np.inf, -2, 3, np.inf]), np.finfo(np.float32).max
    g.expect(g.Clip(x, 0.0), x.clip(0, largest))
    g.expect(g.Clip(x, None, 0.0), x.clip(-largest, 0))


@case()
def mean_of_int32_whose_sum_overflows(g: Graph) -> None:
    x = g.input([[2**31 - 1, 2**31 - 3], [-(2**31), -2], [-7, 2]], np.int32)
    g.expect(g.ReduceMean(x, [1], keepdims=0), np.trunc(x.mean(1)), np.int32)
