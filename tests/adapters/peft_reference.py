"""Trains with PEFT on the weights that an .onnx file holds, from the adapter that Dunlin starts with."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import peft
import torch
import transformers
from safetensors.torch import load_file

import onnx

Batch = dict[str, list[list[int]]]  # input_ids, and perhaps attention_mask and labels


def matrix_of(node: onnx.NodeProto, weights: dict[str, np.ndarray]) -> torch.Tensor:
    """As [outputs, inputs]. The builder's blocks have 4 bits and no zero points."""
    if node.op_type == "MatMul":
        return torch.tensor(weights[node.input[1]].T, dtype=torch.float32)
    packed, scales = (weights[name] for name in node.input[1:])
    quants = np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:2], -1)
    matrix = (quants.astype(np.float32) - 8) * scales.reshape(len(quants), -1, 1).astype(np.float32)
    return torch.tensor(matrix).flatten(1)[:, : onnx.helper.get_node_attr_value(node, "K")]


def dequantise(network: transformers.PreTrainedModel, path: Path) -> None:
    """Gives each linear layer the file's nearest rows. It uses no name, so Dunlin's are tested."""
    graph = onnx.load(path).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type in ("MatMul", "MatMulNBits")]
    matrices = [matrix_of(node, weights) for node in products]
    linear = [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
    for width in {matrix.shape[1] for matrix in matrices}:
        rows = torch.cat([matrix for matrix in matrices if matrix.shape[1] == width])
        originals = [layer.weight.data for layer in linear if layer.in_features == width]
        firsts = torch.cdist(torch.stack([original[0] for original in originals]), rows).argmin(1)
        for original, first in zip(originals, firsts, strict=True):
            nearest = rows[first : first + len(original)]
            if nearest.shape != original.shape or (nearest - original).norm() > 0.2 * original.norm():
                raise ValueError(f"{path} lacks a matrix of {tuple(original.shape)}")
            original.copy_(nearest)


def load_dunlins_adapter(
    network: transformers.PreTrainedModel, path: Path, options: dict[str, Any]
) -> peft.PeftModel:
    """PEFT only warns of a tensor that it has no place for, so each is looked for afterwards."""
    with TemporaryDirectory() as folder:
        subprocess.run(
            ["node", Path(__file__).with_name("start.mjs"), path, json.dumps(options), folder], check=True
        )
        adapted = peft.PeftModel.from_pretrained(network, folder, is_trainable=True)
        saved = load_file(Path(folder, "adapter_model.safetensors"))
    loaded = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    if loaded.keys() != saved.keys() or not all(torch.equal(loaded[key], saved[key]) for key in saved):
        raise ValueError(f"PEFT did not load the adapter of {path}: {sorted(loaded.keys() ^ saved.keys())}")
    return adapted.eval()


def loss_of(network: torch.nn.Module, batch: Batch) -> torch.Tensor:
    tensors = {name: torch.tensor(rows) for name, rows in batch.items()}
    is_padding = tensors.get("attention_mask", torch.tensor(1)) == 0
    tensors["labels"] = tensors.get("labels", tensors["input_ids"]).masked_fill(is_padding, -100)
    return network(**tensors, use_cache=False).loss


def train(network: peft.PeftModel, batches: list[Batch], options: dict[str, Any]) -> list[float]:
    factors = [weight for weight in network.parameters() if weight.requires_grad]
    settings = options["optimizer"]
    optimizer = torch.optim.Adam(factors, settings["learningRate"], eps=settings.get("epsilon", 1e-8))
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(network, batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def save(network: peft.PeftModel, folder: Path, expected: dict[str, Any]) -> None:
    """PEFT's own two files, and expected.json."""
    network.save_pretrained(folder)
    (folder / "README.md").unlink()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
