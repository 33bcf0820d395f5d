"""Exports the demo's digit network in training mode, and trains it in PyTorch on the digits of tasks.py.

python -m tests.training.from_scratch FOLDER
"""

import copy
import json
import statistics
import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from examples.demo.train_mnist import network as digit_network

BATCH, EPOCHS, RATE = 25, 4, 0.003


def read(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    images = np.fromfile(folder / f"{split}-images", np.float32).reshape(-1, 1, 28, 28)
    return torch.tensor(images), torch.tensor(np.fromfile(folder / f"{split}-labels", np.int64))


def accuracy_after_training(fresh: nn.Module, folder: Path, seed: int) -> float:
    """The seed is for dropout alone. The rate falls to zero, as in classify.mjs."""
    torch.manual_seed(seed)
    network = copy.deepcopy(fresh).train()
    optimizer = torch.optim.AdamW(network.parameters())
    batches = list(zip(*(part.split(BATCH) for part in read(folder, "train")), strict=True)) * EPOCHS
    for step, (images, labels) in enumerate(batches):
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / len(batches))
        optimizer.zero_grad()
        functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
    images, labels = read(folder, "test")
    return (network.eval()(images).argmax(1) == labels).float().mean().item()


def export(fresh: nn.Module, folder: Path) -> None:
    """Each exporter would otherwise fold the batch norms into the convolutions."""
    forms = dict(
        script=dict(dynamo=False, training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False),
        dynamo=dict(dynamo=True, optimize=False, external_data=False, verbose=False),
    )
    for name, form in forms.items():
        network, example = copy.deepcopy(fresh).train(), (torch.rand(BATCH, 1, 28, 28),)
        path = folder / f"training-{name}.onnx"
        torch.onnx.export(network, example, path, input_names=["image"], output_names=["logits"], **form)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    fresh = digit_network()
    export(fresh, folder)
    accuracy = statistics.mean(accuracy_after_training(fresh, folder, seed) for seed in range(3))
    reference = dict(batch=BATCH, epochs=EPOCHS, learningRate=RATE, accuracy=accuracy)
    (folder / "reference.json").write_text(json.dumps(reference))
