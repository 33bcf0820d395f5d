"""Cases on disk, in the layout of onnx's backend suite, which every runner reads.

<case>/model.onnx
<case>/test_data_set_N/input_K.pb, output_K.pb    TensorProtos that bear their port's name and raw data
<case>/tolerance.txt                              "elementwise RTOL ATOL" or "l2 LIMIT"

A value that is not a tensor is a TensorProto too, with Dunlin's number for its type and its items in
field 100. Here a sequence is a list, a map is a dict, and an optional with no value is None.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import onnx

Array = NDArray[Any]
Tensors = Mapping[str, Any]
DataSet = tuple[Tensors, Tensors]  # inputs, expected outputs

STRICT = "elementwise 1e-3 1e-5"
FLOAT16 = "elementwise 4e-3 1e-3"  # a few roundings to 11 bits
FOURIER = "elementwise 1e-3 1e-3"  # sums of large terms that cancel
WHOLE_MODEL = "l2 1e-4"
WHOLE_FLOAT16 = "l2 4e-3"


def default_tolerance(model: onnx.ModelProto) -> str:
    if any(node.op_type in ("DFT", "STFT") for node in model.graph.node):
        return FOURIER
    if any(port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 for port in model.graph.output):
        return FLOAT16
    return STRICT


SEQUENCE, MAPPING, NOTHING = 125, 126, 127
ITEM_TAG = bytes([0xA2, 0x06])


def varint(value: int) -> bytes:
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


def container(kind: int, items: list[Any], name: str) -> bytes:
    head = onnx.TensorProto(name=name, data_type=kind, dims=[len(items)]).SerializeToString()
    return head + b"".join(ITEM_TAG + varint(len(item)) + item for item in map(serialised, items))


def serialised(value: Any, name: str = "") -> bytes:
    if isinstance(value, onnx.TensorProto):
        value.name = name
        return value.SerializeToString()
    if value is None:
        return container(NOTHING, [], name)
    if isinstance(value, dict):
        return container(MAPPING, [np.array(list(value)), np.array(list(value.values()))], name)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        rows = np.array([[row[key] for key in value[0]] for row in value], np.float32)
        return container(MAPPING, [np.array(list(value[0])), rows], name)
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        return container(SEQUENCE, value, name)
    array = np.asarray(value)
    return onnx.numpy_helper.from_array(
        array.astype(object) if array.dtype.kind == "U" else array, name
    ).SerializeToString()


def write_data(case: Path, data_sets: Iterable[DataSet], tolerance: str) -> None:
    (case / "tolerance.txt").write_text(tolerance + "\n")
    for number, data_set in enumerate(data_sets):
        folder = case / f"test_data_set_{number}"
        folder.mkdir()
        for role, tensors in zip(("input", "output"), data_set, strict=True):
            for index, (name, array) in enumerate(tensors.items()):
                (folder / f"{role}_{index}.pb").write_bytes(serialised(array, name))


def write_case(
    case: Path, model: onnx.ModelProto, data_sets: Iterable[DataSet], tolerance: str | None = None
) -> None:
    case.mkdir()
    (case / "model.onnx").write_bytes(model.SerializeToString())
    write_data(case, data_sets, tolerance or default_tolerance(model))


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` once it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        partial = Path(scratch, "new")
        partial.mkdir()
        yield partial
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        partial.rename(folder)


class Reference:
    """onnxruntime, running the graph as written."""

    def __init__(self, model: onnx.ModelProto | Path) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        onnxruntime.set_default_logger_severity(4)  # some kernels log past the session
        source = model if isinstance(model, Path) else model.SerializeToString()
        self.session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def __call__(self, inputs: Tensors) -> dict[str, Array]:
        names = [port.name for port in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, dict(inputs)), strict=True))
