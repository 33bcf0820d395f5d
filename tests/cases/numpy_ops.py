"""Operators as their definitions, in float64. Images are [N,C,...]; pads list the starts, then the ends."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .layout import Array

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x.astype(float)))


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def log_softmax(x: Array, axis: int = -1) -> Array:
    shifted = x.astype(float) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x: Array, axis: int = -1) -> Array:
    return np.exp(log_softmax(x, axis))


def standardize(x: Array, axes: int | tuple[int, ...], epsilon: float = 1e-5) -> Array:
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def per_channel(values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def batch_norm(x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
    scale, bias, mean, variance = (per_channel(v.astype(float), x) for v in (scale, bias, mean, variance))
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias


def pad(x: Array, pads: Sequence[int], mode: str = "constant", **options: Any) -> Array:
    """Negative pads crop, and do so first."""
    pairs = list(zip(pads[: x.ndim], pads[x.ndim :], strict=True))
    kept = tuple(slice(max(-a, 0), size - max(-b, 0)) for (a, b), size in zip(pairs, x.shape, strict=True))
    return np.pad(x[kept], np.maximum(pairs, 0), mode, **options)


class Window:
    """A kernel's geometry along the spatial axes."""

    def __init__(
        self,
        kernel_shape: Sequence[int],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        auto_pad: str = "NOTSET",
    ) -> None:
        rank = len(kernel_shape)
        self.kernel, self.auto_pad = tuple(kernel_shape), auto_pad
        self.strides, self.dilations = np.array(strides or [1] * rank), np.array(dilations or [1] * rank)
        self.before, self.after = np.reshape(pads or [0] * 2 * rank, (2, rank))
        self.extent = (np.array(kernel_shape) - 1) * self.dilations + 1

    def share_padding(self, total: Array) -> None:
        self.before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        self.after = total - self.before

    def taps(self, counts: Array) -> Iterator[tuple[tuple[int, ...], tuple[Any, ...]]]:
        """Each place in the kernel, with the index of the elements that it meets."""
        for tap in np.ndindex(self.kernel):
            starts = tap * self.dilations
            yield tap, (..., *map(slice, starts, starts + counts * self.strides, self.strides))

    def gather(self, x: Array, fill: float, ceil_mode: int = 0) -> Array:
        """[taps,N,C,...]. Pads hold `fill`, and what ceil_mode reaches beyond them holds NaN."""
        sizes = np.array(x.shape[2:])
        if self.auto_pad.startswith("SAME"):
            covered = (-(-sizes // self.strides) - 1) * self.strides + self.extent
            self.share_padding(np.maximum(covered - sizes, 0))
        slack = sizes + self.before + self.after - self.extent
        counts = slack // self.strides + 1
        if ceil_mode:
            counts += (slack % self.strides != 0) & (counts * self.strides < sizes + self.before)
        x = pad(x.astype(float), [0, 0, *self.before, 0, 0, *self.after], constant_values=fill)
        x = pad(x, [0] * (x.ndim + 2) + list(self.strides), constant_values=np.nan)
        return np.stack([x[index][(..., *map(slice, counts))] for _, index in self.taps(counts)])


def conv(x: Array, w: Array, bias: Array | None = None, group: int = 1, **geometry: Any) -> Array:
    taps = Window(**{"kernel_shape": w.shape[2:], **geometry}).gather(x, 0)
    taps = taps.reshape(*taps.shape[:2], group, w.shape[1], *taps.shape[3:])
    y = np.einsum("tngc...,gmct->ngm...", taps, w.reshape(group, -1, w.shape[1], len(taps)), optimize=True)
    y = y.reshape(len(x), len(w), *y.shape[3:])
    return y if bias is None else y + per_channel(bias, y)


def conv_transpose(
    x: Array,
    w: Array,
    bias: Array,
    group: int = 1,
    output_padding: Sequence[int] | int = 0,
    output_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Array:
    window, sizes = Window(w.shape[2:], **geometry), np.array(x.shape[2:])
    full = (sizes - 1) * window.strides + window.extent + output_padding
    if output_shape or window.auto_pad.startswith("SAME"):
        window.share_padding(full - (output_shape or sizes * window.strides))
    y = np.zeros((len(x), group, w.shape[1], *full))
    x, w = x.astype(float).reshape(len(x), group, -1, *sizes), w.reshape(group, -1, *w.shape[1:])
    for tap, index in window.taps(sizes):
        y[index] += np.einsum("ngc...,gcm->ngm...", x, w[(..., *tap)])
    y = pad(y.reshape(len(x), -1, *full), [0, 0, *-window.before, 0, 0, *-window.after])
    return y + per_channel(bias, y)


def max_pool(x: Array, ceil_mode: int = 0, **geometry: Any) -> Array:
    return np.nanmax(Window(**geometry).gather(x, np.nan, ceil_mode), 0)


def average_pool(x: Array, ceil_mode: int = 0, count_include_pad: int = 0, **geometry: Any) -> Array:
    return np.nanmean(Window(**geometry).gather(x, 0 if count_include_pad else np.nan, ceil_mode), 0)
