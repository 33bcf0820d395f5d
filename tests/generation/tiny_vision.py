"""Writes the committed Qwen3.5 that takes `inputs_embeds`, and its embeddings as a model of their own.

expected.json has a prompt with a picture's embeddings in it, and the tokens and the last logits that
onnxruntime gives for it at the positions that transformers works out.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from tests.cases.layout import Array, Reference, replacing

from .builder import run_builder, save_checkpoint
from .families import Network, randomised
from .reference import DECODER, first_state
from .tiny_decoders import SIZES, write_reference

BEFORE, AFTER, HEIGHT, WIDTH, TOKENS = [5, 61, 17], [40, 9, 72, 33], 3, 5, 12


def build(network: Network, folder: Path) -> None:
    with TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        save_checkpoint(network, source)
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false", "exclude_embeds=true"]
        run_builder("-i", source, "-o", built, "-c", Path(scratch, "cache"), *options)
        for name in (DECODER, f"{DECODER}.data", "genai_config.json"):
            shutil.move(built / name, folder / name)
    table, ids = network.get_input_embeddings(), torch.tensor([BEFORE])
    names = {"input_names": ["input_ids"], "output_names": ["inputs_embeds"]}
    free = {"input_ids": {0: "batch", 1: "length"}}
    torch.onnx.export(table, (ids,), folder / "embed_tokens.onnx", dynamo=False, dynamic_axes=free, **names)


def positions(network: Network, length: int) -> Array:
    is_picture = torch.zeros(1, length, dtype=torch.int)
    is_picture[0, len(BEFORE) : len(BEFORE) + HEIGHT * WIDTH] = 1
    merged = network.config.vision_config.spatial_merge_size
    grid = torch.tensor([[1, HEIGHT * merged, WIDTH * merged]])
    return network.model.get_rope_index(is_picture.long(), is_picture, grid)[0].numpy()


def next_logits(network: Network, folder: Path, rows: Array) -> Array:
    """From nothing, so that no loop of ours is in the answer."""
    decoder = Reference(folder / DECODER)
    pasts = [port for port in decoder.session.get_inputs() if port.name.startswith("past")]
    feeds = {port.name: first_state(folder, port) for port in pasts}
    feeds |= {"inputs_embeds": rows[None], "position_ids": positions(network, len(rows))}
    return decoder(feeds | {"attention_mask": np.ones((1, len(rows)), np.int64)})["logits"][0, -1]


def write(folder: Path, scratch: Path) -> None:
    network = randomised("qwen3.5", SIZES["qwen3.5"])
    build(network, folder)
    write_reference(folder, scratch)
    table = network.get_input_embeddings().weight.numpy()
    picture = np.random.default_rng(0).normal(0, table.std(), (HEIGHT * WIDTH, table.shape[1])).round(2)
    tokens: list[int] = []
    while len(tokens) < TOKENS:
        rows = np.concatenate([table[BEFORE], picture, table[AFTER + tokens]], dtype=np.float32)
        logits = next_logits(network, scratch, rows)
        tokens.append(int(logits.argmax()))
    expected = {
        "before": BEFORE,
        "after": AFTER,
        "tokens": tokens,
        "lastLogits": logits.astype(float).round(6).tolist(),
    }
    expected["picture"] = {"dims": [1, HEIGHT, WIDTH, table.shape[1]], "data": picture.ravel().tolist()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with (
        torch.no_grad(),
        replacing(Path(__file__).with_name("tiny-vision")) as partial,
        TemporaryDirectory() as temporary,
    ):
        write(partial, Path(temporary))
