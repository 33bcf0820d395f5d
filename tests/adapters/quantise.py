"""The networks of tests/training, as onnxruntime's quantisers write them.

python -m tests.adapters.quantise FOLDER
"""

import logging
import sys
from pathlib import Path

import onnxruntime
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

import onnx
from tests.cases.layout import replacing

TRANSFORMER, RESIDUAL = (Path(f"tests/training/{name}.onnx") for name in ("transformer", "residual"))


def fuse(source: Path, target: Path) -> None:
    """The optimiser makes DynamicQuantizeMatMul and MatMulIntegerToFloat of the quantiser's nodes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def main() -> None:
    logging.disable(logging.WARNING)
    with replacing(Path(sys.argv[1])) as folder:
        quantize_dynamic(TRANSFORMER, folder / "dynamic.onnx", per_channel=True)
        quantize_dynamic(RESIDUAL, folder / "dynamic-convolutions.onnx", weight_type=QuantType.QUInt8)
        fuse(folder / "dynamic.onnx", folder / "dynamic-fused.onnx")
        quantiser = MatMulBnb4Quantizer(onnx.load(TRANSFORMER), MatMulBnb4Quantizer.NF4, 16)
        quantiser.process()
        onnx.save(quantiser.model.model, folder / "bnb4.onnx")


if __name__ == "__main__":
    main()
