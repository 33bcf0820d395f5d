"""A case of one node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import onnx
from onnx import helper, numpy_helper

from ..layout import Array, DataSet, Reference

RANDOM = np.random.default_rng(22)


def reals(*shape: int, dtype: str = "f4") -> Array:
    return RANDOM.normal(size=shape).astype(dtype)


def integers(low: int, high: int, *shape: int, dtype: str = "i8") -> Array:
    return RANDOM.integers(low, high, shape).astype(dtype)


def texts(*rows: Any) -> Array:
    return np.array(rows, object)


def type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, dict):
        keys, values = (np.array(list(part)) for part in (value, value.values()))
        key_type = onnx.TensorProto.STRING if keys.dtype.kind == "U" else onnx.TensorProto.INT64
        return helper.make_map_type_proto(key_type, type_of(values))
    dtype = np.dtype(object) if value.dtype.kind == "U" else value.dtype
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), None)


@dataclass
class Case:
    """Each run lists the node's inputs, with None for one that is left out. A Weight is an initializer.

    The answers are onnxruntime's, unless there is a `formula`.
    """

    name: str
    operator: str
    runs: Sequence[Sequence[Any]]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 21
    ml_opset: int = 4
    formula: Callable[..., Any] | None = None

    def model(self) -> onnx.ModelProto:
        domain, _, operator = self.operator.rpartition(".")
        given = {f"x{i}": value for i, value in enumerate(self.runs[0]) if value is not None}
        inputs = ["" if value is None else f"x{i}" for i, value in enumerate(self.runs[0])]
        outputs = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(operator, inputs, outputs, domain=domain, **self.attributes)],
            self.name,
            [helper.make_value_info(k, type_of(v)) for k, v in given.items() if not isinstance(v, Weight)],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(v.array, k) for k, v in given.items() if isinstance(v, Weight)],
        )
        opsets = {"": self.opset, "ai.onnx.ml": self.ml_opset, "com.microsoft": 1}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def data_set(self, model: onnx.ModelProto, run: Sequence[Any]) -> DataSet:
        feeds = {f"x{i}": v for i, v in enumerate(run) if v is not None and not isinstance(v, Weight)}
        if self.formula is None:
            return feeds, Reference(model)(feeds)
        results = self.formula(*(v.array if isinstance(v, Weight) else v for v in run))
        return feeds, {f"y{i}": y for i, y in enumerate(results if self.outputs > 1 else [results])}

    def build(self) -> tuple[onnx.ModelProto, list[DataSet]]:
        model = self.model()
        return model, [self.data_set(model, run) for run in self.runs]


@dataclass
class Weight:
    array: Array
