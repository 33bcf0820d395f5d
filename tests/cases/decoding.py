"""Greedy decoding with onnxruntime, as a case. Its meaning.json has the `prompt` and the next `tokens`."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from .layout import WHOLE_FLOAT16, WHOLE_MODEL, DataSet, Reference, write_case
from .llama import Config, Weights, llama


def write_decoder(
    case: Path,
    config: Config,
    weights: Weights,
    prompt: Sequence[int],
    count: int,
    dtype: DTypeLike = np.float32,
) -> list[int]:
    """The data sets are two single steps, then the prompt. Gives the tokens."""
    model = llama(config, weights, dtype)
    reference = Reference(model)
    empty = np.zeros([1, config.cache_heads, 0, config.head_size], dtype)
    past = {f"past_key_values.{name}": empty for name in config.caches()}
    steps: list[DataSet] = []
    tokens: list[int] = []
    while len(tokens) < count:
        ids, total = tokens[-1:] or prompt, len(prompt) + len(tokens)
        inputs = {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones([1, total], np.int64),
            "position_ids": np.arange(total - len(ids), total)[None],
        }
        outputs = reference(inputs | past)
        steps.append((inputs | past, outputs))
        tokens.append(int(outputs["logits"][0, -1].argmax()))
        past = {f"past_key_values.{name}": outputs[f"present.{name}"] for name in config.caches()}
    write_case(
        case,
        model,
        [steps[1], steps[2], steps[0]],
        WHOLE_MODEL if empty.dtype == np.float32 else WHOLE_FLOAT16,
    )
    (case / "meaning.json").write_text(json.dumps({"prompt": prompt, "tokens": tokens}))
    return tokens
