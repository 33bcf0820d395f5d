"""onnx's own backend suite, taken from the installed package."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import onnx
from onnx import TensorProto, helper, numpy_helper

from .layout import DataSet, write_case

SOURCE = Path(onnx.__file__).parent / "backend/test/data"
FOLDERS = ("node", "simple", "pytorch-converted", "pytorch-operator")
PLAIN_CASES = 1672
PLAIN_TYPES = {
    *(TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
}
OTHER_VALUES = {TensorProto.UNDEFINED, TensorProto.STRING}


def all_cases() -> Iterator[tuple[Path, onnx.ModelProto, set[int]]]:
    """Each case with the types at its ports; UNDEFINED stands for sequences and optionals."""
    for folder in FOLDERS:
        for case in sorted((SOURCE / folder).iterdir()):
            model = onnx.load(case / "model.onnx")
            ports = (*model.graph.input, *model.graph.output)
            yield case, model, {port.type.tensor_type.elem_type for port in ports}


def read_value(file: Path, declared: onnx.TypeProto) -> Any:
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(file))


def data_sets(case: Path, graph: onnx.GraphProto) -> Iterator[DataSet]:
    def read(folder: Path, role: str, ports: list[onnx.ValueInfoProto]) -> dict[str, Any]:
        return {port.name: read_value(folder / f"{role}_{i}.pb", port.type) for i, port in enumerate(ports)}

    weights = {tensor.name for tensor in graph.initializer}
    inputs = [port for port in graph.input if port.name not in weights]
    outputs = list(graph.output)
    for folder in sorted(case.glob("test_data_set_*")):
        yield read(folder, "input", inputs), read(folder, "output", outputs)


def write_plain(folder: Path) -> None:
    """The cases whose inputs and outputs are all plain numbers or booleans."""
    cases = [(case, model) for case, model, types in all_cases() if types <= PLAIN_TYPES]
    if len(cases) != PLAIN_CASES:
        raise RuntimeError(f"onnx {onnx.__version__} has {len(cases)} plain cases, not {PLAIN_CASES}")
    for case, model in cases:
        write_case(folder / case.name, model, data_sets(case, model.graph))


def write_values(folder: Path) -> None:
    """The cases with strings, sequences and optionals."""
    for case, model, types in all_cases():
        if types & OTHER_VALUES:
            write_case(folder / case.name, model, data_sets(case, model.graph))


def with_plain_ports(graph: onnx.GraphProto, data_set: DataSet) -> DataSet:
    """Turns inputs of storage types into initializers, and casts such outputs to float32."""
    inputs, outputs = map(dict, data_set)
    for port in list(graph.input):
        if port.type.tensor_type.elem_type not in PLAIN_TYPES:
            graph.input.remove(port)
            graph.initializer.append(numpy_helper.from_array(inputs.pop(port.name), port.name))
    for port in graph.output:
        if port.type.tensor_type.elem_type not in PLAIN_TYPES:
            widened = f"{port.name}_as_float"
            graph.node.append(helper.make_node("Cast", [port.name], [widened], to=TensorProto.FLOAT))
            outputs[widened] = outputs.pop(port.name).astype(np.float32)
            port.name = widened
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    return inputs, outputs


def write_storage(folder: Path) -> None:
    """The cases with bfloat16, float8, 4-bit and 2-bit tensors, whose outputs are compared as reals."""
    for case, model, types in all_cases():
        if not types <= PLAIN_TYPES and not types & OTHER_VALUES:
            (data_set,) = data_sets(case, model.graph)
            write_case(folder / case.name, model, [with_plain_ports(model.graph, data_set)])


def as_javascript_has_it(value: Any) -> Any:
    """It packs the 4-bit integers as a file does, and gives every other narrow element a byte."""
    tensor = numpy_helper.from_array(value)
    if tensor.data_type in (TensorProto.FLOAT4E2M1, TensorProto.UINT2):
        tensor.raw_data = value.tobytes()
    if tensor.data_type == TensorProto.INT2:
        tensor.raw_data = value.astype(np.int8).tobytes()
    return tensor


def write_storage_ports(folder: Path) -> None:
    """The same cases with their models as they are, for the package alone."""
    for case, model, types in all_cases():
        if not types <= PLAIN_TYPES and not types & OTHER_VALUES:
            (data_set,) = data_sets(case, model.graph)
            inputs, outputs = (
                {name: as_javascript_has_it(v) for name, v in part.items()} for part in data_set
            )
            write_case(folder / case.name, model, [(inputs, outputs)])
