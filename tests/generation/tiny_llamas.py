"""Writes the committed Llamas with onnxruntime-genai's builder, and records what onnxruntime makes with them.

Each folder's expected.json is a list of {prompt, tokens, firstLogits, lastLogits}. The logits are those from
which the first and the last of the greedy tokens were chosen.
"""

import json
import shutil
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import onnx
from tests.cases.layout import replacing

from .builder import Sizes, build, random_llama
from .reference import DECODER, steps

SIZES = Sizes(hidden=64, intermediate=128, vocabulary=96, max_length=256)
VARIANTS = (("int4", "webgpu"), ("fp16", "webgpu"), ("int4", "cpu"))
PROMPT_LENGTHS, TOKENS = (7, 1, 19), 24
LEAST_LEAD = 0.04  # of a token over the next best, so that float16's rounding cannot change the choice


def with_float_activations(path: Path) -> onnx.ModelProto:
    """`accuracy_level=4` lets onnxruntime round activations to 8 bits, which makes a poor reference."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    return model


def clear_run(folder: Path, prompt_length: int) -> dict[str, Any]:
    """The first random prompt whose greedy tokens are varied, and all have a clear lead."""
    random = np.random.default_rng(prompt_length)
    for _ in range(1000):
        prompt = random.integers(2, SIZES.vocabulary, prompt_length).tolist()
        logits = np.array([out["logits"][0, -1] for _, out in islice(steps(folder, prompt), TOKENS)], float)
        second, best = np.sort(logits)[:, -2:].T
        tokens = logits.argmax(-1).tolist()
        if (best - second).min() > LEAST_LEAD and len(set(tokens)) >= TOKENS // 3:
            first, last = logits[[0, -1]].round(6).tolist()
            return {"prompt": prompt, "tokens": tokens, "firstLogits": first, "lastLogits": last}
    raise RuntimeError(f"every prompt of {prompt_length} tokens leads to a near tie or a loop")


def main() -> None:
    for precision, provider in VARIANTS:
        folder = Path(__file__).with_name(f"tiny-llama-{precision}-{provider}")
        with replacing(folder) as partial, TemporaryDirectory() as scratch:
            build(random_llama(SIZES), partial, precision, provider)
            shutil.copy(partial / "genai_config.json", scratch)
            onnx.save(with_float_activations(partial / DECODER), Path(scratch, DECODER))
            runs = [clear_run(Path(scratch), length) for length in PROMPT_LENGTHS]
            (partial / "expected.json").write_text(json.dumps(runs) + "\n")


main()
