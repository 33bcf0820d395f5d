"""Writes PyTorch's value and gradient of each loss, with its settings, beside this script.

.cache/python-torch/bin/python -m tests.training.losses
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .references import sample

SHAPE = [2, 3, 2, 2]
WEIGHTS = [0.05, 0.2, 0.1]  # they add up to less than 1 over a batch, where a mask's size would count as 1
LABELS = torch.tensor([0, 2, 1, 1, 2, 0, 0, 2]).reshape(2, 2, 2)
HOLED = LABELS.where(LABELS != 1, -100)
FLAGS, ODDS = sample("flag", SHAPE, 7), sample("real", SHAPE, 8).softmax(1)
weights = torch.tensor(WEIGHTS, dtype=torch.float64)
cross_entropy, binary = functional.cross_entropy, functional.binary_cross_entropy_with_logits


def softmax_dice(x: Tensor, labels: Tensor) -> Tensor:
    """For each sample and class. It is MONAI's DiceLoss with softmax, and both smoothing terms at 1."""
    kept = (labels >= 0)[:, None]
    odds, target = x.softmax(1) * kept, functional.one_hot(labels.clamp(min=0), 3).movedim(-1, 1) * kept
    return 1 - (2 * (odds * target).sum((2, 3)) + 1) / ((odds + target).sum((2, 3)) + 1)


def labelled(**settings: Any) -> dict[str, Any]:
    return dict(name="cross-entropy", **settings)


CASES: dict[str, tuple[Any, Tensor, Callable[[Tensor, Tensor], Tensor]]] = {
    "labels of -100": ("cross-entropy", HOLED, cross_entropy),
    "an ignored class": (labelled(ignoreIndex=0), LABELS, lambda x, y: cross_entropy(x, y, ignore_index=0)),
    "class weights": (labelled(classWeights=WEIGHTS), HOLED, lambda x, y: cross_entropy(x, y, weights)),
    "label smoothing": (
        labelled(labelSmoothing=0.2),
        HOLED,
        lambda x, y: cross_entropy(x, y, label_smoothing=0.2),
    ),
    "smoothing with class weights": (
        labelled(labelSmoothing=0.2, classWeights=WEIGHTS),
        HOLED,
        lambda x, y: cross_entropy(x, y, weights, label_smoothing=0.2),
    ),
    "the same on probabilities": (
        labelled(labelSmoothing=0.2, classWeights=WEIGHTS),
        ODDS,
        lambda x, y: cross_entropy(x, y, weights, label_smoothing=0.2),
    ),
    "a sum with class weights": (
        labelled(classWeights=WEIGHTS, reduction="sum"),
        HOLED,
        lambda x, y: cross_entropy(x, y, weights, reduction="sum"),
    ),
    "a sum of squares": (dict(name="mse", reduction="sum"), ODDS, lambda x, y: (x - y).square().sum()),
    "one weight for the positives": (
        dict(name="bce-with-logits", posWeight=4),
        FLAGS,
        lambda x, y: binary(x, y, pos_weight=torch.tensor(4.0)),
    ),
    "a weight for each class's positives": (
        dict(name="bce-with-logits", posWeight=WEIGHTS),
        FLAGS,
        lambda x, y: binary(x, y, pos_weight=weights[:, None, None]),
    ),
    "softmax Dice": ("softmax-dice", HOLED, lambda x, y: softmax_dice(x, y).mean()),
    "softmax Dice with class weights": (
        dict(name="softmax-dice", classWeights=WEIGHTS),
        LABELS,
        lambda x, y: (softmax_dice(x, y) @ weights).mean() / weights.sum(),
    ),
    "a weighted sum": (
        [labelled(weight=0.3), "softmax-dice"],
        LABELS,
        lambda x, y: 0.3 * cross_entropy(x, y) + softmax_dice(x, y).mean(),
    ),
}


def numbers(tensor: Tensor) -> list[float]:
    return [round(value, 7) for value in tensor.flatten().tolist()]


def reference(loss: Any, target: Tensor, function: Callable[[Tensor, Tensor], Tensor]) -> dict[str, Any]:
    x = sample("real", SHAPE, 1).requires_grad_()
    value = function(x, target)
    value.backward()
    kind = "float32" if target.is_floating_point() else "int64"
    target_form = dict(type=kind, data=numbers(target), dims=list(target.shape))
    return dict(loss=loss, shape=SHAPE, target=target_form, value=value.item(), gradient=numbers(x.grad))


if __name__ == "__main__":
    references = {name: reference(*case) for name, case in CASES.items()}
    (Path(__file__).parent / "losses.json").write_text(json.dumps(references) + "\n")
