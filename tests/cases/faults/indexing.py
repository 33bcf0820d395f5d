"""Gather, scatter, Slice, Pad and nearest Resize."""

import math
from fractions import Fraction

import numpy as np

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph

case = Collection()
LOWEST, HIGHEST = -(2**63), 2**63 - 1


@case()
def booleans_moved(g: Graph) -> None:
    x, indices = g.data(3, 1, g.vary(5, 7), dtype=bool), g.weight([[4, -1, 0], [2, 2, -5]])
    g.expect(g.Expand(x, g.weight([2, 1, 3, 1])), np.broadcast_to(x, (2, 3, 3, x.shape[2])))
    g.expect(g.Gather(x, indices, axis=2), x[:, :, indices])
    g.expect(g.Gather(x, g.weight(-2)), x[-2])
    g.expect(g.Concat(x, g.Not(x), axis=2), np.concatenate([x, ~x], 2))
    g.expect(g.Transpose(x), x.T)


@case(int32=dict(dtype=np.int32), int64=dict(dtype=np.int64))
def gather_negative(g: Graph, dtype: type) -> None:
    table, indices = g.weights(7, 5), g.input(g.vary([[-1, 0], [-5, 4]], [[-2, -2]]), dtype)
    g.expect(g.Gather(table, indices), table[indices])
    g.expect(g.Gather(table, indices, axis=-1), table[:, indices])
    g.expect(g.GatherElements(table, indices), np.take_along_axis(table[:, :2], indices, 0))
    g.expect(g.GatherND(table, g.Cast(indices, to=7)), table[tuple(indices.T)])


REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@case(**{name: dict(reduction=name) for name in REDUCTIONS})
def scatter_duplicates(g: Graph, reduction: str) -> None:
    x, updates = g.data(5, 3), g.data(6, 3)
    rows = [1, -4, 1, 0, -1, 4]  # -4 is row 1 too, and -1 is row 4
    expected = x.astype(float)
    REDUCTIONS[reduction].at(expected, rows, updates)
    g.expect(g.ScatterND(x, g.weight(np.c_[rows]), updates, reduction=reduction), expected)
    g.expect(g.ScatterElements(x, g.weight(np.c_[rows, rows, rows]), updates, reduction=reduction), expected)


@case()
def scatter_many_into_few(g: Graph) -> None:
    indices = g.input(g.data_random.integers(-3, 3, 50001))
    ones = g.Expand(np.int32(1), [50001])
    counts = g.ScatterElements(np.zeros(3, np.int32), indices, ones, reduction="add")
    g.expect(counts, np.bincount(indices % 3), np.int32)


@case()
def scatter_negative_leaves_its_input(g: Graph) -> None:
    x, updates, indices = g.data(3, 5), g.data(2, 2), g.weight([[-1, 0], [2, -4]])
    source, expected = g.Neg(x), -x
    np.put_along_axis(expected[:2], indices, updates, 1)
    g.expect(g.Add(g.ScatterElements(source, indices, updates, axis=-1), source), expected - x)


@case(
    whole=dict(start=LOWEST, end=HIGHEST, step=1),
    to_the_end=dict(start=2, end=HIGHEST, step=2),
    from_the_end=dict(start=-3, end=HIGHEST, step=1),
    reversed=dict(start=HIGHEST, end=LOWEST, step=-1),
    reversed_as_pytorch_writes_it=dict(start=-1, end=-HIGHEST, step=-1),
    reversed_by_threes=dict(start=-2, end=LOWEST, step=-3),
    nothing=dict(start=HIGHEST, end=HIGHEST, step=1),
    crossed=dict(start=HIGHEST, end=LOWEST, step=1),
    huge_step=dict(start=1, end=HIGHEST, step=HIGHEST),
    huge_step_back=dict(start=HIGHEST, end=LOWEST, step=LOWEST),
    past_32_bits=dict(start=-(2**32) + 1, end=2**32 + 2, step=1),
)
def slice_bounds(g: Graph, start: int, end: int, step: int) -> None:
    x = g.data(2, g.vary(7, 2, 12))
    g.expect(g.Slice(x, g.weight([start]), g.weight([end]), [-1], g.weight([step])), x[:, start:end:step])


@case()
def slice_bounds_change(g: Graph) -> None:
    x, start, end = g.data(9, 2), g.input([g.vary(0, 3, -2, 5, 3)]), g.input([g.vary(4, 7, 99, 2, -1)])
    g.expect(g.Neg(g.Slice(x, start, end)), -x[start[0] : end[0]])


@case(**{mode: dict(mode=mode) for mode in ("constant", "edge", "reflect", "wrap")})
def pad(g: Graph, mode: str) -> None:
    x = g.data(3, 4, g.vary(5, 6))
    for pads in ([1, 0, 2, 0, 2, 3], [0, -1, 2, 1, 1, -2]):
        g.expect(g.Pad(x, g.weight(pads), mode=mode), ops.pad(x, pads, mode))


HALF = Fraction(1, 2)
SOURCE_POSITIONS = {
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF if new > 1 else 0,
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda position: math.ceil(position - HALF),
    "round_prefer_ceil": lambda position: math.floor(position + HALF),
}


@case(**{f"{t}_{r}": dict(transform=t, rounding=r) for t in SOURCE_POSITIONS for r in ROUNDINGS})
def resize_nearest(g: Graph, transform: str, rounding: str) -> None:
    """Every pair of sizes here puts some positions exactly on a pixel, or exactly between two."""
    old, new = g.vary(
        (4, 8), (8, 4), (3, 9), (9, 3), (6, 4), (5, 9), (14, 6), (6, 14), (20, 6), (7, 49), (4, 1)
    )
    x = g.data(1, 2, old)
    picks = [ROUNDINGS[rounding](SOURCE_POSITIONS[transform](i, old, new)) for i in range(new)]
    options = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    g.expect(g.Resize(x, None, None, g.input([1, 2, new]), **options), x.take(picks, 2, mode="clip"))


@case(**{f"by_{factor}": dict(factor=factor) for factor in (2, 3, 7)})
def resize_nearest_repeats(g: Graph, factor: int) -> None:
    x, scales = g.data(1, 3, 2, g.vary(5, 41)), g.weight([1.0, 1.0, factor, factor])
    y = g.Resize(x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    g.expect(y, x.repeat(factor, 2).repeat(factor, 3))


@case()
def ties_keep_their_order(g: Graph) -> None:
    x = g.input(g.data_random.integers(0, 3, (3, 37)), np.float32)
    order = np.argsort(-x, kind="stable")[:, :20]
    values, indices = g.TopK(x, g.weight([20]), outputs=2)
    g.expect(values, np.take_along_axis(x, order, 1))
    g.expect(indices, order)
    g.expect(g.ArgMax(x, axis=1, keepdims=0), x.argmax(1))
    g.expect(g.ArgMax(x, axis=1, keepdims=0, select_last_index=1), 36 - x[:, ::-1].argmax(1))
