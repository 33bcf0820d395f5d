"""A PyTorch network, exported as a case."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import Tensor, nn

import onnx
from tests.cases.layout import WHOLE_MODEL, write_data

# This only shows an answer to be sane. The benchmark then holds Dunlin's error against the peer's.
NEAR_FLOAT32 = "l2 0.2"


def write_float16(original: Path, case: Path) -> None:
    """By onnxruntime's converter. The inputs and the expected outputs stay those of the float32 case."""
    converted = OnnxModel(convert_float_to_float16(onnx.load(original / "model.onnx"), keep_io_types=True))
    converted.save_model_to_file(str(case / "model.onnx"))  # sorts the casts into place
    write_data(case, [], NEAR_FLOAT32)
    for data_set in original.glob("test_data_set_*"):
        shutil.copytree(data_set, case / data_set.name)


@dataclass
class Workload:
    network: nn.Module
    inputs: Sequence[Mapping[str, Tensor]]  # one entry a data set, in the order of forward's arguments
    outputs: Sequence[str]
    opset: int
    free_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    fold: bool = True  # constants, and batch norms into convolutions
    dynamo: bool = False  # PyTorch's newer exporter

    def write(self, case: Path) -> None:
        model = case / "model.onnx"
        torch.onnx.export(
            self.network.eval(),
            tuple(self.inputs[0].values()),
            model,
            input_names=list(self.inputs[0]),
            output_names=self.outputs,
            opset_version=self.opset,
            dynamic_axes=dict(self.free_axes) or None,
            do_constant_folding=self.fold,
            dynamo=self.dynamo,
            external_data=False,
            verbose=False,
        )
        reference = onnxruntime.InferenceSession(model)
        data_sets = []
        for inputs in self.inputs:
            arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
            outputs = dict(zip(self.outputs, reference.run(self.outputs, arrays), strict=True))
            # A trace can turn a size into a constant without a word, so the export is checked too.
            original = self.network(*inputs.values())
            original = (original[0] if isinstance(original, tuple) else original).numpy()
            error = np.linalg.norm(outputs[self.outputs[0]] - original) / np.linalg.norm(original)
            if not error < 2e-5:
                raise RuntimeError(f"{model} differs from its network by {error:.2g} (relative L2)")
            data_sets.append((arrays, outputs))
        write_data(case, data_sets, WHOLE_MODEL)
