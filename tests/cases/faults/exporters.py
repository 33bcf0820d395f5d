"""Where exporters rely on onnxruntime against the specification's text."""

import numpy as np

from ..checked import Collection
from ..graph import Graph

case = Collection()


@case(rows=dict(axis=0), columns=dict(axis=-1))
def unbind(g: Graph, axis: int) -> None:
    x = g.data(g.vary(2, 4), 3)
    items = g.SplitToSequence(x, 1, axis=axis, keepdims=0)
    g.expect(g.SequenceAt(items, 1), np.take(x, 1, axis))
    g.expect(g.ConcatFromSequence(items, axis=0, new_axis=1), np.moveaxis(x, axis, 0))


@case()
def listed_splits_keep_their_axis(g: Graph) -> None:
    x = g.data(2, 3)
    g.expect(g.SequenceAt(g.SplitToSequence(x, [1, 1], keepdims=0), 1), x[1:])
    g.expect(g.SequenceAt(g.SplitToSequence(x, 1), 1), x[1:])


@case(int32=dict(end=2**31 - 1), int64=dict(end=2**63 - 1))
def slice_backward_to_open_end(g: Graph, end: int) -> None:
    x = g.data(g.vary(5, 8), 2)
    g.expect(g.Slice(x, [-2], [end], [0], [-2]), x[-2::-2])


@case(linear=dict(mode="linear"), cubic=dict(mode="cubic"))
def resize_that_keeps_the_shape(g: Graph, mode: str) -> None:
    x = g.data(1, 2, g.vary(5, 8), 7)
    g.expect(g.Resize(x, None, [1, 1, 1.1, 1.1], mode=mode), x)
