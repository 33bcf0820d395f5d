"""Updates that could be made in place, while something still needs what they would overwrite."""

from typing import Any

import numpy as np

from onnx import TensorProto, helper

from ..checked import Collection
from ..graph import Graph, onnx_type

case = Collection()
TYPES = {dtype.__name__: dict(dtype=dtype) for dtype in (np.float32, np.float16, np.int64, np.uint8)}


@case(**TYPES, circular=dict(dtype=np.float32, mode="circular"))
def tensor_scatter_leaves_its_past(g: Graph, dtype: type, mode: str = "linear") -> None:
    g.opset = 24
    past, rows = g.data(2, 3, 7, 5, dtype=dtype), g.data(2, 3, g.vary(1, 3, 1), 5, dtype=dtype)
    starts = g.input(g.vary([0, 6], [4, 1], [3, 3]) if mode == "linear" else g.vary([7, 6], [5, 13], [0, 9]))
    expected = past.copy()
    for batch, start in enumerate(starts):
        expected[batch][:, (start + np.arange(rows.shape[2])) % 7] = rows[batch]
    present = g.TensorScatter(past, rows, starts, mode=mode)
    g.expect(present, expected)
    g.expect(g.Equal(present, past), expected == past)
    g.expect(g.Identity(past), past)


@case()
def tensor_scatter_twice_from_one_past(g: Graph) -> None:
    """The second's rows are the past's own."""
    g.opset = 24
    past, rows = g.data(1, 6, 4), g.data(1, g.vary(2, 1), 4)
    first, second = past.copy(), past.copy()
    first[:, 3 : 3 + rows.shape[1]], second[:, 1:4] = rows, past[:, :3]
    g.expect(g.TensorScatter(past, rows, g.input([3])), first)
    g.expect(g.TensorScatter(past, g.Slice(past, [0], [3], [1]), g.input([1])), second)


def shifting_loop(g: Graph, steps: Any, table: Any, dtype: type) -> Any:
    """Step i sets row i + 1 to the sum of itself and row i, and emits the row that it replaced."""
    make, element = helper.make_node, onnx_type(dtype)
    nodes = [
        make("Add", ["step", g.name_of(1)], ["next"]),
        make("Gather", ["table", "step"], ["above"]),
        make("Gather", ["table", "next"], ["own"]),
        make("Add", ["above", "own"], ["row"]),
        make("Reshape", ["next", g.name_of([1])], ["place"]),
        make("ScatterND", ["table", "place", "row"], ["updated"]),
        make("Gather", ["table", "next"], ["replaced"]),
        make("Identity", ["going"], ["still_going"]),
    ]
    inputs = ("step", TensorProto.INT64, []), ("going", TensorProto.BOOL, []), ("table", element, None)
    outputs = ("still_going", TensorProto.BOOL, []), ("updated", element, None), ("replaced", element, None)
    ports = ([helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs))
    return g.Loop(steps, None, table, body=helper.make_graph(nodes, "shift", *ports), outputs=2)


@case(
    fed=dict(dtype=np.float32, source="input"),
    computed=dict(dtype=np.float32, source="node"),
    stored=dict(dtype=np.float32, source="weight"),
    float16=dict(dtype=np.float16, source="input"),
    int64=dict(dtype=np.int64, source="node"),
)
def loop_scatters_into_what_it_carries(g: Graph, dtype: type, source: str) -> None:
    make, random = (g.weight, g.model_random) if source == "weight" else (g.input, g.data_random)
    x, steps = make(random.integers(1, 9, (6, 3)), dtype), g.vary(5, 1, 3)
    table = g.Abs(x) if source == "node" else x
    updated, replaced = shifting_loop(g, g.input(steps), table, dtype)
    expected = np.concatenate([x[: steps + 1].cumsum(0), x[steps + 1 :]])
    g.expect(updated, expected, dtype)
    g.expect(replaced, x[1 : steps + 1])
    g.expect(g.Sub(updated, table), expected - x, dtype)
    g.expect(g.Identity(table), x)
