"""Cases in ONNX's text syntax, which shows nested graphs best."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import onnx

from ..graph import Case
from ..layout import Array, DataSet

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'


def numbers(*shape: int) -> Array:
    """The same for the same shape."""
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def typed(ports: Sequence[onnx.ValueInfoProto], values: Sequence[ArrayLike]) -> dict[str, Array]:
    return {
        port.name: np.array(value, onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))
        for port, value in zip(ports, values, strict=False)
    }


def parsed(text: str, formula: Callable[..., Any], *runs: Sequence[ArrayLike]) -> Case:
    """`formula` maps each run's inputs to its output, or to a tuple. A run may leave out its last inputs."""
    model = onnx.parser.parse_model(HEADER + text)
    data_sets: list[DataSet] = []
    for run in runs:
        inputs = typed(model.graph.input, run)
        outputs = formula(*inputs.values())
        data_sets.append(
            (inputs, typed(model.graph.output, outputs if type(outputs) is tuple else [outputs]))
        )
    return Case(model.graph.name, model, data_sets)
