"""Convolutions and pools: awkward channel counts, pads, strides and ranks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph
from ..layout import Array

case = Collection()
Shape = Sequence[int]


def image(g: Graph, shape: Shape) -> Array:
    """The later data sets are one and four larger along each spatial axis."""
    growth = g.vary(0, 1, 4)
    return g.data(*shape[:2], *(size + growth for size in shape[2:]))


@case(
    **{f"{c}_to_{m}_channels": dict(x=(1, c, 6, 7), w=(m, c, 3, 3)) for c, m in ((1, 1), (3, 5), (7, 17))},
    wide_3x3=dict(x=(2, 33, 13, 18), w=(35, 33, 3, 3), pads=[1, 1, 1, 1]),
    wide_3x3_uneven_pads=dict(x=(1, 64, 14, 15), w=(64, 64, 3, 3), pads=[2, 0, 0, 1]),
    pointwise=dict(x=(2, 13, 5, 3), w=(19, 13, 1, 1)),
    pointwise_strided=dict(x=(1, 6, 7, 6), w=(9, 6, 1, 1), strides=[2, 2]),
    pointwise_padded=dict(x=(1, 6, 3, 4), w=(5, 6, 1, 1), pads=[1, 2, 0, 1]),
    one_pixel=dict(x=(1, 5, 1, 1), w=(3, 5, 3, 3), pads=[1, 1, 1, 1]),
    patches=dict(x=(1, 3, 16, 24), w=(10, 3, 8, 8), strides=[8, 8]),
    in_1d=dict(x=(2, 3, 11), w=(5, 3, 4), strides=[2], pads=[1, 2]),
    in_1d_dilated=dict(x=(1, 6, 20), w=(6, 6, 5), dilations=[3], pads=[6, 6]),
    in_3d=dict(x=(1, 3, 4, 5, 6), w=(5, 3, 2, 3, 3), strides=[1, 2, 1], pads=[1, 0, 1, 0, 1, 2]),
    in_3d_depthwise=dict(x=(1, 5, 3, 4, 5), w=(5, 1, 3, 3, 3), group=5, pads=[1] * 6),
    same_upper_strided=dict(x=(1, 3, 8, 7), w=(5, 3, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    same_lower_strided=dict(x=(1, 3, 8, 7), w=(5, 3, 4, 3), strides=[2, 3], auto_pad="SAME_LOWER"),
    same_stride_past_kernel=dict(x=(1, 2, 8, 9), w=(3, 2, 1, 2), strides=[3, 4], auto_pad="SAME_UPPER"),
    same_dilated=dict(x=(1, 2, 8, 9), w=(3, 2, 2, 3), dilations=[3, 2], auto_pad="SAME_UPPER"),
    valid=dict(x=(1, 2, 8, 9), w=(3, 2, 3, 2), strides=[2, 2], auto_pad="VALID"),
    uneven_pads=dict(x=(1, 3, 5, 6), w=(2, 3, 3, 2), pads=[0, 3, 2, 1]),
    pads_past_kernel=dict(x=(1, 3, 3, 3), w=(2, 3, 2, 2), pads=[4, 3, 2, 5]),
    grouped=dict(x=(2, 6, 5, 5), w=(15, 2, 3, 3), group=3),
    depthwise=dict(x=(2, 19, 6, 7), w=(19, 1, 3, 3), group=19, pads=[1, 1, 1, 1]),
    depthwise_same=dict(x=(1, 7, 8, 9), w=(7, 1, 5, 5), group=7, strides=[2, 2], auto_pad="SAME_UPPER"),
    depthwise_dilated=dict(x=(1, 6, 9, 10), w=(6, 1, 3, 3), group=6, dilations=[2, 3], pads=[2, 1, 0, 3]),
    depthwise_in_1d=dict(x=(1, 9, 12), w=(9, 1, 3), group=9, dilations=[3], pads=[3, 3]),
    channel_multiplier=dict(x=(1, 5, 6, 6), w=(15, 1, 3, 3), group=5, strides=[2, 1]),
    empty_batch=dict(x=(0, 3, 5, 5), w=(2, 3, 3, 3)),
)
def conv(g: Graph, x: Shape, w: Shape, **attributes: Any) -> None:
    operands = image(g, x), g.weights(*w, fan_in=math.prod(w[1:])), g.weights(w[0])
    g.expect(g.Conv(*operands, **attributes), ops.conv(*operands, **attributes))


@case(
    doubling=dict(x=(1, 6, 3, 4), w=(6, 5, 2, 2), strides=[2, 2]),
    output_padding=dict(x=(2, 3, 3, 4), w=(3, 5, 3, 3), strides=[2, 3], pads=[1] * 4, output_padding=[1, 2]),
    uneven_pads=dict(x=(1, 3, 4, 4), w=(3, 2, 4, 3), strides=[2, 1], pads=[0, 2, 3, 1]),
    stride_past_kernel=dict(x=(1, 3, 3, 3), w=(3, 2, 2, 1), strides=[3, 4]),
    dilated=dict(x=(1, 2, 4, 3), w=(2, 3, 3, 2), strides=[2, 2], dilations=[2, 3]),
    grouped=dict(x=(1, 6, 3, 3), w=(6, 5, 3, 3), group=2, strides=[2, 2]),
    depthwise=dict(x=(1, 5, 3, 4), w=(5, 1, 4, 4), group=5, strides=[2, 2], pads=[1] * 4),
    same_upper=dict(x=(1, 2, 3, 4), w=(2, 3, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    same_lower=dict(x=(1, 2, 3, 4), w=(2, 3, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    output_shape=dict(x=(1, 2, 3, 4), w=(2, 3, 3, 3), strides=[2, 2], output_shape=[6, 8]),
    in_1d=dict(x=(1, 7, 5), w=(7, 3, 16), strides=[8], pads=[4, 4]),
    in_3d=dict(x=(1, 3, 2, 3, 2), w=(3, 2, 2, 3, 2), strides=[2, 1, 2], output_padding=[1, 0, 0]),
)
def conv_transpose(g: Graph, x: Shape, w: Shape, **attributes: Any) -> None:
    data = g.data(*x) if "output_shape" in attributes else image(g, x)
    operands = data, g.weights(*w, fan_in=w[0]), g.weights(w[1] * attributes.get("group", 1))
    g.expect(g.ConvTranspose(*operands, **attributes), ops.conv_transpose(*operands, **attributes))


@case(
    ceil_mode=dict(x=(1, 5, 6, 7), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    ceil_mode_padded=dict(x=(2, 3, 6, 5), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
    ceil_mode_drops_window=dict(
        x=(1, 3, 5, 5), kernel_shape=[2, 2], strides=[2, 3], pads=[1] * 4, ceil_mode=1
    ),
    same_upper_strided=dict(x=(1, 7, 6, 7), kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER"),
    same_lower_strided=dict(x=(1, 2, 6, 7), kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
    uneven_pads=dict(x=(1, 9, 4, 5), kernel_shape=[3, 3], pads=[0, 2, 1, 0]),
    dilated=dict(x=(1, 3, 8, 9), kernel_shape=[2, 3], dilations=[3, 2], pads=[1, 1, 0, 2]),
    in_1d=dict(x=(2, 3, 9), kernel_shape=[4], strides=[3], pads=[1, 2]),
    in_3d=dict(x=(1, 5, 4, 5, 3), kernel_shape=[2, 3, 2], strides=[2, 2, 1], pads=[1, 0, 0, 0, 1, 1]),
)
def pools(g: Graph, x: Shape, **attributes: Any) -> None:
    data = image(g, x)
    # Below zero throughout, so that a pad taken for a value would win.
    g.expect(g.MaxPool(g.Sub(data, 2.0), **attributes), ops.max_pool(data - 2, **attributes))
    for counted in (0, 1):
        options = {"count_include_pad": counted, **attributes}
        g.expect(g.AveragePool(data, **options), ops.average_pool(data, **options))


@case(in_1d=dict(x=(2, 3, 7)), in_2d=dict(x=(2, 13, 7, 7)), in_3d=dict(x=(1, 5, 2, 3, 5)))
def global_pools(g: Graph, x: Shape) -> None:
    data, axes = image(g, x), tuple(range(2, len(x)))
    g.expect(g.GlobalAveragePool(data), data.mean(axes, float, keepdims=True))
    g.expect(g.GlobalMaxPool(g.Sub(data, 2.0)), data.max(axes, keepdims=True) - 2)


def statistics(g: Graph, channels: int) -> list[Array]:
    """Scale, bias, mean and variance."""
    return [*(g.weights(channels) for _ in range(3)), g.weight(g.model_random.uniform(0.5, 2, channels))]


@case(
    rank_2=dict(x=(3, 5)),
    rank_3=dict(x=(2, 7, 3)),
    rank_4=dict(x=(2, 3, 4, 5)),
    rank_5=dict(x=(1, 6, 2, 3, 2)),
)
def batch_norm(g: Graph, x: Shape) -> None:
    operands = image(g, x), *statistics(g, x[1])
    g.expect(g.BatchNormalization(*operands), ops.batch_norm(*operands))


@case(after=dict(before=False), before_padding=dict(before=True))
def batch_norm_beside_conv(g: Graph, before: bool) -> None:
    x, w, stats, pads = image(g, (1, 6, 5, 5)), g.weights(6, 6, 3, 3, fan_in=54), statistics(g, 6), [1] * 4
    if before:
        y = g.Conv(g.BatchNormalization(x, *stats), w, pads=pads)
        g.expect(y, ops.conv(ops.batch_norm(x, *stats), w, pads=pads))
    else:
        y = g.Relu(g.BatchNormalization(g.Conv(x, w, pads=pads), *stats))
        g.expect(y, np.maximum(ops.batch_norm(ops.conv(x, w, pads=pads), *stats), 0))


@case()
def batch_norm_after_grouped_conv_transpose(g: Graph) -> None:
    operands, stats = (image(g, (1, 4, 3, 3)), g.weights(4, 3, 2, 2), g.weights(6)), statistics(g, 6)
    y = g.BatchNormalization(g.ConvTranspose(*operands, group=2, strides=[2, 2]), *stats)
    g.expect(y, ops.batch_norm(ops.conv_transpose(*operands, group=2, strides=[2, 2]), *stats))
