"""The decoding loop that people write by hand, on onnxruntime."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnxruntime import NodeArg

from tests.cases.layout import Array, DataSet, Reference

ENCODER, MERGED_DECODER, DECODER = "encoder_model.onnx", "decoder_model_merged.onnx", "model.onnx"


def first_state(folder: Path, port: NodeArg) -> Array:
    """Zeros. onnxruntime-genai's builder leaves a head's size and a window's to its configuration."""

    def size(dimension: int | str) -> int:
        if isinstance(dimension, int):
            return dimension
        if dimension not in ("kv_cache_dim", "past_sliding_length"):
            return 0
        decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
        return (
            decoder["head_size"] if dimension == "kv_cache_dim" else decoder["sliding_window"]["window_size"]
        )

    return np.zeros((1, *map(size, port.shape[1:])), np.float16 if "float16" in port.type else np.float32)


def steps(folder: Path, prompt: list[int]) -> Iterator[DataSet]:
    """The decoder's inputs and outputs at each step of greedy decoding, without end."""
    ids = np.array([prompt])
    has_encoder = (folder / ENCODER).exists()
    decoder = Reference(folder / (MERGED_DECODER if has_encoder else DECODER))
    ports = {port.name: port for port in decoder.session.get_inputs()}
    feeds = {name: first_state(folder, port) for name, port in ports.items() if name.startswith("past")}
    if has_encoder:
        encoded = Reference(folder / ENCODER)({"input_ids": ids, "attention_mask": np.ones_like(ids)})
        feeds["encoder_hidden_states"] = encoded["last_hidden_state"]
        feeds["encoder_attention_mask"] = np.ones_like(ids)
        ids = np.array([[0]])

    streams = (3,) if "position_ids" in ports and len(ports["position_ids"].shape) == 3 else ()
    seen = 0
    while True:
        feeds |= {
            "input_ids": ids,
            "use_cache_branch": np.array([seen > 0]),
            "position_ids": np.tile(seen + np.arange(ids.size), (*streams, 1, 1)),
            "attention_mask": np.ones((1, seen + ids.size), np.int64),
        }
        inputs = {name: feeds[name] for name in ports}
        outputs = decoder(inputs)
        yield inputs, outputs
        for past in ("past_key_values", "past"):
            feeds |= {name.replace("present", past): value for name, value in outputs.items() if len(value)}
        seen += ids.size
        ids = outputs["logits"][:, -1:].argmax(-1)


def greedy(folder: Path, prompt: list[int], limit: int, stop: int | None) -> list[int]:
    tokens: list[int] = []
    for _, outputs in steps(folder, prompt):
        tokens.append(int(outputs["logits"][0, -1].argmax()))
        if len(tokens) == limit or tokens[-1] == stop:
            break
    return tokens
