"""Trained Whisper-tiny as Optimum or onnxruntime-genai's builder writes it, with what transformers hears.

The folder's name ends in the exporter's. Beside the ONNX files it gets the tokenizer, features.raw, which is
the recording's log-mel spectrogram in float32, and expected.json. The recording is pyannote.audio's sample.
"""

import argparse
import json
import wave
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers

from tests.cases.layout import Array, replacing

NAME = "openai/whisper-tiny"
START = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def recording() -> tuple[Array, int]:
    """Its samples, and their rate."""
    path = distribution("pyannote-audio").locate_file("pyannote/audio/sample/sample.wav")
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15, file.getframerate()


# The two exporters need different versions of transformers, so only one can be imported.
def export(network: transformers.PreTrainedModel, exporter: str, folder: Path) -> None:
    if exporter == "optimum":
        from optimum.exporters.onnx import onnx_export_from_model

        onnx_export_from_model(
            network, folder, task="automatic-speech-recognition-with-past", do_validation=False
        )
        for unmerged in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
            (folder / unmerged).unlink(missing_ok=True)
        return
    from .builder import run_builder

    with TemporaryDirectory() as scratch:
        network.save_pretrained(scratch)
        transformers.AutoProcessor.from_pretrained(NAME).save_pretrained(scratch)
        places = ["-i", scratch, "-o", folder, "-c", Path(scratch, "cache")]
        run_builder(*places, "-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false")


def write(exporter: str, folder: Path) -> None:
    network = transformers.WhisperForConditionalGeneration.from_pretrained(NAME).eval()
    processor = transformers.AutoProcessor.from_pretrained(NAME)
    samples, rate = recording()
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    settings, prompt = network.generation_config, processor.tokenizer.convert_tokens_to_ids(START)
    made = network.generate(features, language="en", task="transcribe", return_dict_in_generate=True)
    tokens = made.sequences[0, len(prompt) :].tolist()
    expected = {
        "prompt": prompt,
        "forbidden": settings.suppress_tokens,
        "forbiddenFirst": settings.begin_suppress_tokens,
        "stop": settings.eos_token_id,
        "tokens": tokens,
        "text": processor.tokenizer.decode(tokens, skip_special_tokens=True),
    }
    export(network, exporter, folder)
    processor.tokenizer.save_pretrained(folder)
    features.numpy().astype("<f4").tofile(folder / "features.raw")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args().folder
    with torch.no_grad(), replacing(given) as partial:
        write(given.name.rpartition("-")[2], partial)
