"""A float32 case in static int8: QDQ and by channel, as onnxruntime's quantiser writes it."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

import onnx
from tests.cases.layout import DataSet, Tensors, write_data


def read_data_sets(case: Path) -> list[DataSet]:
    def read(folder: Path, role: str) -> Tensors:
        tensors = map(onnx.load_tensor, sorted(folder.glob(f"{role}_*.pb")))
        return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}

    return [
        (read(folder, "input"), read(folder, "output")) for folder in sorted(case.glob("test_data_set_*"))
    ]


class Calibration(CalibrationDataReader):
    def __init__(self, data_sets: list[DataSet]) -> None:
        self.inputs = (inputs for inputs, _ in data_sets)

    def get_next(self) -> Tensors | None:
        return next(self.inputs, None)


def write_static_int8(original: Path, case: Path) -> None:
    """The answers stay the float32 model's. An engine may miss them by 1.25 times as much as onnxruntime."""
    data_sets, model = read_data_sets(original), case / "model.onnx"
    quantize_static(
        original / "model.onnx",
        model,
        Calibration(data_sets),
        quant_format=QuantFormat.QDQ,
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
    peer, errors = onnxruntime.InferenceSession(model), []
    for inputs, outputs in data_sets:
        [wanted], [found] = outputs.values(), peer.run(None, dict(inputs))
        errors.append(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))
    write_data(case, data_sets, f"l2 {1.25 * max(errors):.4f}")
