"""Operators that move elements without changing them."""

import math

import numpy as np

from ..graph import Operand
from .draw import ALL_TYPES, Draw, Shape


def anything(d: Draw, shape: Shape, dtype: str | None = None) -> Operand:
    return d.tensor(shape, dtype or d.pick(ALL_TYPES), -99, 99)


def replaced(shape: Shape, axis: int, size: int) -> list[int]:
    return [size if other == axis % len(shape) else old for other, old in enumerate(shape)]


def transpose(d: Draw, operator: str) -> None:
    shape = d.shape(1, 6)
    d.emit(operator, anything(d, shape), perm=d.maybe(d.random.permutation(len(shape)).tolist()))


def reshape(d: Draw, operator: str) -> None:
    shape = d.shape(1)
    kept, factors = d.integer(0, len(shape) - 1), d.integers(d.integer(0, 2), 1, 3)
    shape[-1] *= math.prod(factors)
    d.emit(operator, anything(d, shape), d.fixed([0] * kept + d.random.permutation([-1, *factors]).tolist()))


def flatten(d: Draw, operator: str) -> None:
    shape = d.shape(1)
    d.emit(operator, anything(d, shape), axis=d.integer(-len(shape), len(shape)))


def squeeze(d: Draw, operator: str) -> None:
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    if operator == "Unsqueeze":
        shape = np.delete(shape, axes).tolist()
    d.emit(operator, anything(d, shape), d.fixed(axes))


def expand(d: Draw, operator: str) -> None:
    shape = d.shape()
    d.emit(operator, anything(d, d.broadcastable(shape)), d.graph.input(d.broadcastable(shape), "i8"))


def tile(d: Draw, operator: str) -> None:
    shape = d.shape(1, 4)
    d.emit(operator, anything(d, shape), d.fixed(d.integers(len(shape), 1, 3)))


def concat(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(1), d.pick(ALL_TYPES)
    axis = d.axis(len(shape))
    parts = [anything(d, replaced(shape, axis, d.size(0)), dtype) for _ in range(d.integer(1, 5))]
    d.emit(operator, *parts, axis=axis)


def split(d: Draw, operator: str) -> None:
    shape, count = d.shape(1), d.integer(2, 4)
    axis, sizes = d.axis(len(shape)), [d.size(0) for _ in range(count)]
    if d.chance():
        x = anything(d, replaced(shape, axis, sum(sizes)))
        d.emit(operator, x, d.graph.input(sizes), axis=axis, outputs=count)
    else:
        d.emit(
            operator,
            anything(d, replaced(shape, axis, d.size(10, 20))),
            axis=axis,
            outputs=count,
            num_outputs=count,
        )


def slices(d: Draw, operator: str) -> None:
    shape = d.shape(1, 4, low=2)
    axes = d.axes(len(shape))
    steps = [d.pick([1, 1, 2, 3, -1, -2]) for _ in axes]
    bounds = [(d.pick([0, 1, -2, -5, -99]), d.pick([-1, 2, 4, 99]))[:: np.sign(step)] for step in steps]
    index_type = d.pick(["i4", "i8"])
    d.emit(
        operator,
        anything(d, shape),
        *(d.fixed(v, index_type) for v in (*zip(*bounds, strict=True), axes, steps)),
    )


def pad(d: Draw, operator: str) -> None:
    shape, dtype, mode = (
        d.shape(1, 4, low=4),
        d.pick(ALL_TYPES),
        d.pick(["constant", "edge", "reflect", "wrap"]),
    )
    axes = d.maybe(d.axes(len(shape)))
    pads = d.integers(2 * len(axes or shape), -1 if mode == "constant" else 0, 3)
    fill = anything(d, [], dtype) if d.chance() else None
    d.emit(operator, anything(d, shape, dtype), d.fixed(pads), fill, axes and d.fixed(axes), mode=mode)


def gather(d: Draw, operator: str) -> None:
    shape = d.shape(1, 4)
    axis = d.axis(len(shape))
    places = d.shape(0, 2) if operator == "Gather" else replaced(shape, axis, d.size())
    indices = d.tensor(places, d.pick(["i4", "i8"]), -shape[axis], shape[axis] - 1)
    d.emit(operator, anything(d, shape), indices, axis=axis)


def coordinates(d: Draw, places: Shape, sizes: Shape) -> Operand:
    return d.graph.input(d.graph.data_random.integers(np.negative(sizes), sizes, (*places, len(sizes))))


def gather_nd(d: Draw, operator: str) -> None:
    batch, indexed, rest = d.shape(0, 1), d.shape(1, 2), d.integers(d.integer(0, 2), 1, 4)
    indices = coordinates(d, [*batch, *d.integers(d.integer(0, 2), 1, 4)], indexed)
    d.emit(operator, anything(d, [*batch, *indexed, *rest]), indices, batch_dims=len(batch))


def scatter_nd(d: Draw, operator: str) -> None:
    indexed, rest, dtype = d.shape(1, 2), d.shape(0, 2), d.pick(["f4", "i4", "i8"])
    reduction = d.pick(["none", "add", "max", "min"])
    places = [1] if reduction == "none" else d.integers(d.integer(1, 2), 1, 4)  # duplicates need a reduction
    x, updates = d.tensor([*indexed, *rest], dtype, 0, 9), d.tensor([*places, *rest], dtype, 0, 9)
    d.emit(operator, x, coordinates(d, places, indexed), updates, reduction=reduction)


def scatter_elements(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(1, 4), d.pick(["f4", "i4", "i8"])
    axis, reduction = d.axis(len(shape)), d.pick(["none", "add", "mul", "max", "min"])
    places = replaced(
        [d.pick([1, size, size]) for size in shape], axis, 1 if reduction == "none" else d.size()
    )
    indices = d.tensor(places, d.pick(["i4", "i8"]), -shape[axis], shape[axis] - 1)
    d.emit(operator, d.tensor(shape, dtype), indices, d.tensor(places, dtype), axis=axis, reduction=reduction)


def depth_and_space(d: Draw, operator: str) -> None:
    block, channels, sizes = d.integer(1, 3), d.integer(1, 5), [d.size(), d.size()]
    if operator == "DepthToSpace":
        x = d.image([d.size(1, 2), channels * block**2, *sizes])
        d.emit(operator, x, blocksize=block, mode=d.pick(["DCR", "CRD"]))
    else:
        d.emit(
            operator, d.image([d.size(1, 2), channels, *(block * size for size in sizes)]), blocksize=block
        )


def trilu(d: Draw, operator: str) -> None:
    d.emit(
        operator,
        anything(d, d.shape(2, 4)),
        d.tensor([], "i8", -4, 4) if d.chance() else None,
        upper=d.integer(0, 1),
    )


def one_hot(d: Draw, operator: str) -> None:
    shape, depth = d.shape(1, 3), d.integer(1, 6)
    d.emit(
        operator,
        d.tensor(shape, "i8", -depth, depth),
        d.fixed(depth),
        d.tensor([2]),
        axis=d.axis(len(shape) + 1),
    )


def reverse_sequence(d: Draw, operator: str) -> None:
    shape, time = d.shape(2, 4), d.integer(0, 1)
    lengths = d.tensor([shape[1 - time]], "i8", 1, shape[time])
    d.emit(operator, anything(d, shape), lengths, time_axis=time, batch_axis=1 - time)


def ranges(d: Draw, operator: str) -> None:
    dtype = d.pick(["f4", "f8", "i2", "i4", "i8"])
    start, limit = (d.graph.input(d.size(-20, 20), dtype) for _ in range(2))
    d.emit(operator, start, limit, d.fixed(d.pick([1, 2, 3, -1, -4]), dtype))


def nonzero(d: Draw, operator: str) -> None:
    d.emit(operator, d.tensor(d.shape(1, 4), d.pick(["bool", "i4", "i8", "u1"]), -1, 1))


def compress(d: Draw, operator: str) -> None:
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    d.emit(operator, anything(d, shape), d.tensor([shape[axis]], "bool"), axis=d.maybe(axis))


def unique(d: Draw, operator: str) -> None:
    shape = d.shape(1, 2)
    options = {"axis": d.maybe(d.axis(len(shape))), "sorted": d.integer(0, 1)}
    d.emit(operator, d.tensor(shape, d.pick(["i1", "i8"]), -1, 1), outputs=4, **options)


OPERATORS = {
    transpose: "Transpose",
    reshape: "Reshape",
    flatten: "Flatten",
    squeeze: "Squeeze Unsqueeze",
    expand: "Expand",
    tile: "Tile",
    concat: "Concat",
    split: "Split",
    slices: "Slice",
    pad: "Pad",
    gather: "Gather GatherElements",
    gather_nd: "GatherND",
    scatter_nd: "ScatterND",
    scatter_elements: "ScatterElements",
    depth_and_space: "DepthToSpace SpaceToDepth",
    trilu: "Trilu",
    one_hot: "OneHot",
    reverse_sequence: "ReverseSequence",
    ranges: "Range",
    nonzero: "NonZero",
    compress: "Compress",
    unique: "Unique",
}
