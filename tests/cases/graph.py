"""Cases written as ordinary functions over NumPy arrays.

    def scaled(g: Graph) -> None:
        x, w = g.data(g.vary(2, 7), 3), g.weights(3)
        g.expect(g.Mul(x, w), x * w)

The function is called once for each data set, and must make the same nodes each time. Sizes that differ
between the data sets become free dimensions.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import onnx
from onnx import helper, numpy_helper

from .layout import Array, DataSet

T = TypeVar("T")

# A node's output, an input or weight, a constant (whole numbers are int64, others float32), or nothing.
Operand = str | ArrayLike | None


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list[DataSet]
    tolerance: str | None = None
    peer_fault: str | None = None  # why onnxruntime's answer is no check on this one
    files: dict[str, bytes] = field(default_factory=dict)  # external data


def onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def as_array(values: ArrayLike, dtype: DTypeLike = None) -> Array:
    """A new array. Floats are float32 unless the type is given."""
    array = np.array(values, dtype)
    return array.astype(np.float32) if dtype is None and array.dtype == np.float64 else array


class Graph:
    def __init__(self, name: str, data_set: int, feed_weights: bool) -> None:
        self.opset = 21
        self.tolerance: str | None = None
        self.peer_fault: str | None = None
        self.rewrite: Callable[[onnx.ModelProto], None] | None = None  # a last change to the model
        self.data_set, self.data_set_count = data_set, 2
        self.feed_weights, self.has_weights = feed_weights, False
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, Array] = {}
        self.initializers: dict[str, Array] = {}
        self.outputs: dict[str, Array | None] = {}
        seed = zlib.crc32(name.encode())
        self.model_random = np.random.default_rng(seed)  # gives the same for every data set
        self.data_random = np.random.default_rng([seed, data_set + 1])

    def vary(self, *values: T) -> T:
        """One value for each data set."""
        self.data_set_count = max(self.data_set_count, len(values))
        return values[self.data_set % len(values)]

    def input(self, values: ArrayLike, dtype: DTypeLike = None) -> Array:
        return self.inputs.setdefault(f"x{len(self.inputs)}", as_array(values, dtype))

    def weight(self, values: ArrayLike, dtype: DTypeLike = None) -> Array:
        """An initializer in one form of the case, and a run-time input in the other."""
        self.has_weights = True
        return (self.input if self.feed_weights else self.constant)(values, dtype)

    def constant(self, values: ArrayLike, dtype: DTypeLike = None) -> Array:
        return self.initializers.setdefault(f"c{len(self.initializers)}", as_array(values, dtype))

    def data(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        return self.input(random_values(self.data_random, shape, dtype), dtype)

    def weights(self, *shape: int, dtype: DTypeLike = np.float32, fan_in: int = 1) -> Array:
        values = random_values(self.model_random, shape, dtype)
        return self.weight(values if fan_in == 1 else values / np.sqrt(fan_in), dtype)

    def name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        for name, array in (self.inputs | self.initializers).items():
            if array is operand:
                return name
        return self.name_of(self.constant(operand))

    def node(self, operator: str, *operands: Operand, outputs: int = 1, **attributes: Any) -> Any:
        """The name of the output, or a list if there are several."""
        names = [f"{operator.lower()}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, map(self.name_of, operands), names, **attributes))
        return names[0] if outputs == 1 else names

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return lambda *operands, **attributes: self.node(operator, *operands, **attributes)

    def expect(self, output: Operand, values: ArrayLike, dtype: DTypeLike = None) -> None:
        self.outputs[self.name_of(output)] = as_array(values, dtype)

    def output(self, outputs: str | Sequence[str]) -> None:
        """Outputs whose values onnxruntime will supply."""
        self.outputs |= dict.fromkeys([outputs] if isinstance(outputs, str) else outputs)


def random_values(random: np.random.Generator, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Floats between -1 and 1, or integers from the type's whole range."""
    if np.dtype(dtype).kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.random(shape) < 0.5 if np.dtype(dtype) == bool else random.uniform(-1, 1, shape)


def declared(name: str, arrays: Sequence[Array]) -> onnx.ValueInfoProto:
    shapes = [array.shape for array in arrays]
    dims = None
    if len(set(map(len, shapes))) == 1:
        axes = zip(*shapes, strict=True)
        dims = [sizes[0] if len(set(sizes)) == 1 else "n_" + "_".join(map(str, sizes)) for sizes in axes]
    return helper.make_tensor_value_info(name, onnx_type(arrays[0].dtype), dims)


def trace(name: str, function: Callable[[Graph], None], feed_weights: bool) -> list[Graph]:
    """One graph for each data set."""
    graphs: list[Graph] = []
    while not graphs or len(graphs) < graphs[0].data_set_count:
        graphs.append(Graph(name, len(graphs), feed_weights))
        function(graphs[-1])
    return graphs


def assemble(name: str, graphs: Sequence[Graph]) -> Case:
    first = graphs[0]
    stored = [[numpy_helper.from_array(array, key) for key, array in g.initializers.items()] for g in graphs]
    if any(g.nodes != first.nodes for g in graphs) or any(tensors != stored[0] for tensors in stored):
        raise AssertionError(f"{name}: the data sets disagree about the model")
    inputs = [declared(key, [g.inputs[key] for g in graphs]) for key in first.inputs]
    outputs = [
        helper.make_empty_tensor_value_info(key)
        if array is None
        else helper.make_tensor_value_info(key, onnx_type(array.dtype), None)
        for key, array in first.outputs.items()
    ]
    graph = helper.make_graph(first.nodes, name, inputs, outputs, stored[0])
    versions = {"": first.opset} | {node.domain: 1 for node in first.nodes if node.domain}
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
    if first.rewrite:
        first.rewrite(model)
    return Case(name, model, [(g.inputs, g.outputs) for g in graphs], first.tolerance, first.peer_fault)
