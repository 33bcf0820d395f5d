"""Writes the committed decoders with onnxruntime-genai's builder, and records onnxruntime's answers.

Each folder's expected.json is a list of {prompt, tokens, firstLogits, lastLogits}. The logits are those from
which the first and the last of the greedy tokens were chosen. Any arguments name the families to write.
"""

import json
import shutil
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import onnx
from tests.cases.layout import replacing

from .builder import build
from .families import FAMILIES, Sizes, randomised
from .reference import DECODER, steps

LLAMA = Sizes(hidden=64, intermediate=128, vocabulary=96, max_length=256)
SMALLEST = Sizes(hidden=32, head_size=16, intermediate=64, vocabulary=88, max_length=128)
SIZES = dict.fromkeys(FAMILIES, SMALLEST) | {
    "llama": LLAMA,
    "qwen3.5": replace(
        SMALLEST, heads=2, kv_heads=1, head_size=32
    ),  # each stream of positions needs a frequency
}
VARIANTS = [(family, "int4", provider) for family in FAMILIES for provider in ("cpu", "webgpu")]
VARIANTS.append(("llama", "fp16", "webgpu"))
PROMPT_LENGTHS, TOKENS = (7, 1, 19), 24  # a window has 8 tokens
QUERY, KEY, QUERY_NORM, KEY_NORM = 0, 1, 14, 15  # GroupQueryAttention's inputs
LEAST_LEAD = 0.04  # of a token over the next best, so that float16's rounding cannot change the choice


def use_float_activations(graph: onnx.GraphProto) -> None:
    """`accuracy_level=4` lets onnxruntime round activations to 8 bits, which makes a poor reference."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1


def norm_before(attention: onnx.NodeProto, input_index: int, weight_index: int) -> list[onnx.NodeProto]:
    """The nodes that normalise each head of one input, which `attention` then reads in its place."""
    source, weight = attention.input[input_index], attention.input[weight_index]
    size, shape, heads, normalised, result = (f"{attention.name}/{weight}/{step}" for step in range(5))
    attention.input[input_index], attention.input[weight_index] = result, ""
    epsilon = onnx.helper.get_node_attr_value(attention, "qk_norm_epsilon")
    node = onnx.helper.make_node
    return [
        node("Shape", [weight], [size]),
        node("Concat", ["leading", size], [shape], axis=0),
        node("Reshape", [source, shape], [heads]),
        node("SimplifiedLayerNormalization", [heads, weight], [normalised], epsilon=epsilon),
        node("Reshape", [normalised, "leading"], [result]),
    ]


def unfuse_head_norms(graph: onnx.GraphProto) -> None:
    """onnxruntime's CPU refuses the norms that the builder puts inside GroupQueryAttention for WebGPU."""
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([0, 0, -1]), "leading"))
    for node in list(graph.node):
        if node.op_type == "GroupQueryAttention" and any(node.input[QUERY_NORM : KEY_NORM + 1]):
            graph.node.extend(norm_before(node, QUERY, QUERY_NORM) + norm_before(node, KEY, KEY_NORM))


def write_reference(built: Path, folder: Path) -> None:
    model = onnx.load(built / DECODER)
    use_float_activations(model.graph)
    unfuse_head_norms(model.graph)
    onnx.save(model, folder / DECODER)
    shutil.copy(built / "genai_config.json", folder)


def clear_run(folder: Path, vocabulary: int, prompt_length: int) -> dict[str, Any]:
    """The first random prompt whose greedy tokens are varied, and all have a clear lead."""
    random = np.random.default_rng(prompt_length)
    for _ in range(1000):
        prompt = random.integers(2, vocabulary, prompt_length).tolist()
        logits = np.array([out["logits"][0, -1] for _, out in islice(steps(folder, prompt), TOKENS)], float)
        second, best = np.sort(logits)[:, -2:].T
        tokens = logits.argmax(-1).tolist()
        if (best - second).min() > LEAST_LEAD and len(set(tokens)) >= TOKENS // 3:
            first, last = logits[[0, -1]].round(6).tolist()
            return {"prompt": prompt, "tokens": tokens, "firstLogits": first, "lastLogits": last}
    raise RuntimeError(f"every prompt of {prompt_length} tokens leads to a near tie or a loop")


def write(family: str, precision: str, provider: str) -> None:
    folder, sizes = Path(__file__).with_name(f"tiny-{family}-{precision}-{provider}"), SIZES[family]
    with replacing(folder) as partial, TemporaryDirectory() as scratch:
        build(randomised(family, sizes), partial, precision, provider)
        write_reference(partial, Path(scratch))
        runs = [clear_run(Path(scratch), sizes.vocabulary, length) for length in PROMPT_LENGTHS]
        (partial / "expected.json").write_text(json.dumps(runs) + "\n")


if __name__ == "__main__":
    for variant in VARIANTS:
        if variant[0] in (sys.argv[1:] or FAMILIES):
            write(*variant)
