"""Trained models with quantised weights. The tests and the benchmark share them."""

import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer

from .decoding import write_decoder
from .layout import Reference, write_data
from .llama import Config

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = [
    "The dunlin breeds in the Arctic and spends the winter on mudflats, in flocks that turn as one. ",
    "A browser can run a neural network on its own processor, so the text never leaves the machine. ",
]
QUESTION = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"


def minilm(case: Path) -> None:
    """Rounding makes two engines drift apart, so the answers are the float32 model's. An engine may miss them
    by 1.25 times as much as onnxruntime does."""
    case.mkdir()
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model_quantized.onnx"), case / "model.onnx")
    exact, peer = Reference(Path(hf_hub_download(MINILM, "onnx/model.onnx"))), Reference(case / "model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_truncation(128)
    data_sets, errors = [], []
    for sentence in SENTENCES:
        ids = np.array([tokenizer.encode(sentence * 8).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        data_sets.append((inputs, exact(inputs)))
        wanted, found = (outputs["last_hidden_state"] for outputs in (data_sets[-1][1], peer(inputs)))
        errors.append(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))
    write_data(case, data_sets, f"l2 {1.25 * max(errors):.4f}")


def smollm2(case: Path) -> None:
    checkpoint = load_file(hf_hub_download(SMOLLM, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM, "tokenizer.json"))
    prompt = tokenizer.encode(QUESTION).ids
    tokens = write_decoder(case, Config(), lambda name, _: checkpoint[name].float().numpy(), prompt, 24)
    if "Paris" not in (answer := tokenizer.decode(tokens)):
        raise RuntimeError(f"the export is wrong: it answers {answer!r}")
    for name in ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(SMOLLM, name), case / name)


def write(folder: Path) -> None:
    minilm(folder / "minilm-q8")
    smollm2(folder / "smollm2-q4")
