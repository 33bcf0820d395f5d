"""Lays out trained models as transformers.js finds them on Hugging Face, and makes missing variants.

python -m tests.apps.hub .cache/hub/NAME
"""

import logging
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from transformers import AutoConfig

import onnx
from tests.cases.layout import replacing

TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
WEIGHTS = ("onnx/model.onnx", "onnx/model_quantized.onnx")


def link(folder: Path, name: str, source: Path | str) -> None:
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).symlink_to(Path(source).resolve(strict=True))


def download(folder: Path, repository: str, *names: str) -> None:
    for name in names:
        link(folder, name, hf_hub_download(repository, name))


def minilm(folder: Path) -> None:
    download(folder, "Xenova/all-MiniLM-L6-v2", "config.json", *TOKENIZER, *WEIGHTS)
    original = folder / WEIGHTS[0]

    half = OnnxModel(convert_float_to_float16(onnx.load(original), keep_io_types=True))
    half.topological_sort()
    onnx.save(half.model, folder / "onnx/model_fp16.onnx")

    quantiser = MatMulNBitsQuantizer(onnx.load(original), block_size=32, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(folder / "onnx/model_q4.onnx"))


def t5_small(folder: Path) -> None:
    source = Path(".cache/generators/t5-small")
    AutoConfig.from_pretrained("google-t5/t5-small").save_pretrained(folder)  # it fills in the defaults
    for name in TOKENIZER:
        link(folder, name, source / name)
    for name in ("encoder_model", "decoder_model_merged"):
        link(folder, f"onnx/{name}.onnx", source / f"{name}.onnx")
        quantize_dynamic(
            onnx.load(folder / f"onnx/{name}.onnx"),
            folder / f"onnx/{name}_quantized.onnx",
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
            extra_options={"EnableSubgraph": True, "DefaultTensorType": onnx.TensorProto.FLOAT},
        )


def smollm2(folder: Path) -> None:
    source = Path(".cache/cases/quantised/smollm2-q4")
    download(
        folder, "HuggingFaceTB/SmolLM2-135M-Instruct", "config.json", "generation_config.json", *TOKENIZER
    )
    link(folder, "onnx/model_q4.onnx", source / "model.onnx")


def kokoro(folder: Path) -> None:
    """Its decoder reads the phases of an STFT, of which many bins are zero but for rounding.

    model_steady moves each bin a little off zero, so that no phase depends on how an engine rounds.
    """
    download(folder, "onnx-community/Kokoro-82M-v1.0-ONNX", "config.json", *TOKENIZER, WEIGHTS[0])
    model = onnx.load(folder / WEIGHTS[0])
    place, stft = next((i, node) for i, node in enumerate(model.graph.node) if node.op_type == "STFT")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(1e-3, np.float32), "offset"))
    model.graph.node.insert(place + 1, onnx.helper.make_node("Add", ["bins", "offset"], stft.output))
    stft.output[0] = "bins"
    onnx.save(model, folder / "onnx/model_steady.onnx")


def speech(folder: Path) -> None:
    """Raw float32 at 16 kHz: one sentence twice, the second time quieter, between pauses."""
    from tests.cases.trained import speech_at_16_khz  # it imports PyTorch, which is slow

    sentence, pause = speech_at_16_khz(), np.zeros(24000)
    audio = np.concatenate([pause[:8000], sentence, pause, sentence / 3, pause])
    (audio + np.random.default_rng(0).normal(0, 1e-3, len(audio))).astype("<f4").tofile(folder / "speech.raw")


WRITERS = {writer.__name__: writer for writer in (minilm, t5_small, smollm2, kokoro, speech)}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    target = Path(sys.argv[1])
    with replacing(target) as partial:
        WRITERS[target.name.replace("-", "_")](partial)
