"""Detection, signal and fully quantised operators, and the rarer options of Resize and recurrence."""

import numpy as np

from ..layout import Array
from .draw import Draw
from .layers import window


def corners(d: Draw, count: int, size: int) -> Array:
    """[count, 4] boxes, some of which stick out of the image."""
    start = np.array(d.values([count, 2], "f4", -2, size))
    return np.hstack([start, start + np.array(d.values([count, 2], "f4", 0.1, size))])


def roi_align(d: Draw, operator: str) -> None:
    count = d.size(1, 5)
    d.emit(
        operator,
        d.image([2, d.integer(1, 5), d.size(4, 12), d.size(4, 12)]),
        d.graph.input(corners(d, count, 12)),
        d.tensor([count], "i8", 0, 1),
        mode=d.pick(["avg", "avg", "max"]),
        coordinate_transformation_mode=d.pick(["half_pixel", "output_half_pixel"]),
        output_height=d.integer(1, 4),
        output_width=d.integer(1, 4),
        sampling_ratio=d.integer(0, 2),
        spatial_scale=d.maybe(0.5),
    )


def one_large_region(d: Draw, operator: str) -> None:
    """Its samples are shared out."""
    operator, count = operator.split("-")[0], d.size(8, 20)
    boxes = corners(d, count, 5)
    boxes[d.integer(0, 7)] = [1, 2, 37, 29]
    x, images = d.image([2, d.pick([1, 3, 17]), 32, 40]), np.array(d.values([count, 1], "i4", 0, 1))
    if operator == "MaxRoiPool":
        d.emit(operator, x, d.graph.input(np.hstack([images, boxes])), pooled_shape=[2, 3])
    else:
        indices = d.graph.input(images.ravel(), np.int64)
        d.emit(operator, x, d.graph.input(boxes), indices, mode=d.pick(["avg", "max"]), output_height=3)


def max_roi_pool(d: Draw, operator: str) -> None:
    count = d.size(1, 5)
    x = d.image([2, d.integer(1, 5), d.size(4, 12), d.size(4, 12)])
    rois = d.graph.input(np.hstack([np.array(d.values([count, 1], "i4", 0, 1)), corners(d, count, 12)]))
    d.emit(operator, x, rois, pooled_shape=d.integers(2, 1, 4), spatial_scale=d.maybe(0.5))


def non_max_suppression(d: Draw, operator: str) -> None:
    batch, count = d.size(1, 2), d.size(1, 60)
    d.emit(
        operator,
        d.graph.input(corners(d, batch * count, 6).reshape(batch, count, 4)),
        d.tensor([batch, d.size(1, 3), count], low=0, high=1),
        d.fixed([d.pick([0, 1, 5, 5, 2**63 - 1])]),
        d.tensor([1], low=0.05, high=0.6),
        d.tensor([1], low=0, high=1) if d.chance() else None,
        center_point_box=d.integer(0, 1),
    )


def affine_grid(d: Draw, operator: str) -> None:
    rank, batch = d.integer(2, 3), d.size(1, 3)
    size = d.graph.input([batch, 3, *(d.size(2) for _ in range(rank))])
    d.emit(operator, d.tensor([batch, rank, rank + 1]), size, align_corners=d.integer(0, 1))


def deform_conv(d: Draw, operator: str) -> None:
    kernel, strides, dilations, pads = (
        d.integers(*spec) for spec in ((2, 1, 3), (2, 1, 2), (2, 1, 2), (4, 0, 2))
    )
    group, offset_group, batch, sizes = (
        d.integer(1, 2),
        d.integer(1, 3),
        d.size(1, 2),
        [d.size(5, 9), d.size(5, 9)],
    )
    windows = (np.add(sizes, pads[:2]) + pads[2:] - np.subtract(kernel, 1) * dilations - 1) // strides + 1
    taps, filters = offset_group * kernel[0] * kernel[1], group * d.integer(1, 3)
    d.emit(
        operator,
        d.image([batch, 6, *sizes]),
        d.weights(filters, 6 // group, *kernel, fan_in=30),
        d.tensor([batch, 2 * taps, *windows]),
        d.weights(filters) if d.chance() else None,
        d.tensor([batch, taps, *windows]) if d.chance() else None,
        group=group,
        offset_group=offset_group,
        strides=strides,
        dilations=dilations,
        pads=pads,
    )


def resize_antialiased(d: Draw, _: str) -> None:
    shape = [d.size(1, 2), d.integer(1, 4), d.size(8, 30), d.size(8, 30)]
    d.emit(
        "Resize",
        d.image(shape),
        None,
        None,
        d.graph.input([d.size(3, 12), d.size(3, 40)]),
        axes=[2, 3],
        antialias=1,
        mode=d.pick(["linear", "cubic"]),
        exclude_outside=d.integer(0, 1),
        coordinate_transformation_mode=d.pick(["half_pixel", "asymmetric", "align_corners"]),
    )


def resize_cropped(d: Draw, _: str) -> None:
    x = d.image([1, 2, d.size(4, 9), d.size(4, 9)])
    start, end = (np.array(d.values([2], "f4", low, low + 0.6)) for low in (-0.2, 0.6))
    d.emit(
        "Resize",
        x,
        d.graph.input([0, 0, *start, 1, 1, *end]),
        None,
        d.graph.input([1, 2, d.pick([1, 3, 11]), d.size(10, 14)]),
        mode=d.pick(["nearest", "linear", "cubic"]),
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=d.maybe(7.0),
    )


def upsample(d: Draw, operator: str) -> None:
    """And Resize at opset 10, which can also shrink."""
    d.graph.opset = d.pick([7, 9, 10])
    x, mode = d.image([1, d.integer(1, 4), d.size(4, 9), d.size(4, 9)]), d.pick(["nearest", "linear"])
    scales = [1.0, 1.0, *(d.pick([1.5, 2.0, 3.0, 0.75 if d.graph.opset == 10 else 1.0]) for _ in range(2))]
    if d.graph.opset == 7:
        d.emit(operator, x, scales=scales, mode=mode)
    else:
        d.emit(operator if d.graph.opset == 9 else "Resize", x, d.fixed(scales), mode=mode)


def recurrent_options(d: Draw, _: str) -> None:
    operator, gates, functions = d.pick([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    names = ["Relu", "Softsign", "Sigmoid", "Tanh"] if d.chance() else ["HardSigmoid", "ScaledTanh", "Affine"]
    hidden = d.integer(1, 6)
    d.emit(
        operator,
        d.tensor([d.size(1, 4), d.size(1, 3), 3]),
        d.weights(2, gates * hidden, 3, fan_in=3),
        d.weights(2, gates * hidden, hidden, fan_in=4 * hidden),
        d.weights(2, 2 * gates * hidden),
        outputs=2,
        hidden_size=hidden,
        direction="bidirectional",
        activations=[d.pick(names) for _ in range(2 * functions)],
        activation_alpha=d.random.uniform(0.2, 0.8, 2 * functions).tolist(),
        activation_beta=d.random.uniform(0.2, 0.8, 2 * functions).tolist(),
        clip=d.maybe(0.6),
        input_forget=d.integer(0, 1) if operator == "LSTM" else None,
    )


def fourier_type(length: int) -> str:
    return "f8" if length > 40 else "f4"  # onnxruntime's float32 drifts


def dft(d: Draw, operator: str) -> None:
    # One matrix; two stages; a small prime times a factor; a large prime; three stages.
    length = d.pick([d.integer(2, 40), 400, 3 * 131, 1009, 2**15])
    inverse, onesided = d.integers(2, 0, 1)
    parts = 1 + inverse if onesided else d.integer(1, 2)
    shape, axis = [d.size(1, 2), d.size(1, 3)], d.integer(0, 2)
    shape.insert(axis, length // 2 + 1 if inverse and onesided else length + d.pick([-1, 0, 0, 3]))
    x = d.tensor([*shape, parts], fourier_type(length))
    d.emit(operator, x, d.fixed(length), d.fixed(axis), inverse=inverse, onesided=onesided)


def stft(d: Draw, operator: str) -> None:
    length = d.pick([d.integer(2, 20), 256, 400])
    signal = d.tensor([d.size(1, 2), d.size(length, 3 * length), 1], fourier_type(length))
    taper = d.tensor([length], fourier_type(length)) if d.chance() else None
    d.emit(operator, signal, d.fixed(d.integer(1, length)), taper, d.fixed(length), onesided=d.integer(0, 1))


def cosine_window(d: Draw, operator: str) -> None:
    d.emit(operator, d.graph.input(d.size(2, 500)), periodic=d.integer(0, 1))


def mel_weights(d: Draw, operator: str) -> None:
    settings = d.integer(1, 80), d.pick([16, 400, 512]), 16000, d.pick([0.0, 125.0]), d.pick([3800.0, 7600.0])
    d.emit(operator, *map(d.fixed, settings))


def rotary_embedding(d: Draw, operator: str) -> None:
    d.graph.opset = 23
    batch, heads, tokens, pairs, rest = (
        d.size(1, 2),
        d.integer(1, 3),
        d.size(),
        d.integer(1, 6),
        d.pick([0, 0, 4]),
    )
    size = 2 * pairs + rest
    d.emit(
        operator,
        d.tensor(d.pick([[batch, heads, tokens, size], [batch, tokens, heads * size]])),
        d.weights(9, pairs),
        d.weights(9, pairs),
        d.tensor([batch, tokens], "i8", 0, 8),
        num_heads=heads,
        rotary_embedding_dim=2 * pairs if rest else 0,
        interleaved=d.integer(0, 1),
    )


def qlinear(d: Draw, operator: str) -> None:
    """Scales are powers of two, so that the order of the products cannot move a value across a half."""
    inner, outputs, dtype = d.integer(1, 9), d.integer(1, 9), d.pick(["u1", "i1"])
    left, right, attributes = [d.size(), inner], [inner, outputs], {}
    if operator == "QLinearConv":
        sizes, attributes = window(d)
        left, right = [d.size(1, 2), inner, *sizes], [outputs, inner, *attributes["kernel_shape"]]
    channels = d.pick([[], [outputs]])
    d.emit(
        operator,
        *(d.tensor(left, dtype, -120, 120), 2.0**-4, d.tensor([], dtype, -9, 99)),
        *(
            d.tensor(right, "i1", -60, 60),
            np.exp2(d.random.integers(-5, -2, channels)),
            np.full(channels, 3, "i1"),
        ),
        *(0.5, d.tensor([], dtype, -99, 99)),
        d.tensor([outputs], "i4", -999, 999) if attributes and d.chance() else None,
        **attributes,
    )


def dynamic_quantize(d: Draw, operator: str) -> None:
    low, high = d.pick([(-2, 3), (1, 2), (-2, -1), (0, 0)])
    d.emit(operator, d.tensor(d.shape(0, 2), low=low, high=high), outputs=3)


OPERATORS = {
    roi_align: "RoiAlign",
    max_roi_pool: "MaxRoiPool",
    one_large_region: "RoiAlign-one-large MaxRoiPool-one-large",
    non_max_suppression: "NonMaxSuppression",
    affine_grid: "AffineGrid",
    deform_conv: "DeformConv",
    resize_antialiased: "Resize-antialiased",
    resize_cropped: "Resize-cropped",
    upsample: "Upsample",
    recurrent_options: "recurrent-options",
    dft: "DFT",
    stft: "STFT",
    cosine_window: "BlackmanWindow HammingWindow HannWindow",
    mel_weights: "MelWeightMatrix",
    rotary_embedding: "RotaryEmbedding",
    qlinear: "QLinearConv QLinearMatMul",
    dynamic_quantize: "DynamicQuantizeLinear",
}
