"""Writes the models and PyTorch's ten-step loss curves beside this script.

.cache/python-torch/bin/python -m tests.training.references
"""

import copy
import json
import math
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.workloads.vision import UNet, calibrated

from .networks import ResidualUNet, Transformer

FOLDER = Path(__file__).parent
STEPS = 10

# A tensor is described by its kind and shape; `sample` in samples.mjs makes the same ones.
IMAGES = dict(input=["real", [2, 1, 16, 16]], target=["real", [2, 2, 16, 16]])
TOKENS = dict(input=["token", [3, 6]], target=["token", [3, 6]], mask=["flag", [3, 6]])
CURVES: dict[str, dict[str, Any]] = {
    "the U-Net, with masked binary cross-entropy and Adam": dict(
        model="unet",
        options=dict(loss="bce-with-logits", optimizer=dict(name="adam", learningRate=1e-3)),
        batch=dict(
            input=["real", [1, 1, 1, 100, 100]],
            target=["flag", [1, 3, 1, 12, 12]],
            mask=["flag", [1, 1, 1, 12, 12]],
        ),
    ),
    "the residual U-Net, with masked Dice, AdamW and clipping": dict(
        model="residual",
        options=dict(loss="dice", optimizer=dict(name="adamw", learningRate=1e-2), maxGradientNorm=0.05),
        batch=IMAGES | dict(target=["flag", [2, 2, 16, 16]], mask=["flag", [16, 16]]),
    ),
    "the residual U-Net's decoder, with squared error, momentum and weight decay": dict(
        model="residual",
        options=dict(
            loss="mse",
            optimizer=dict(name="sgd", learningRate=0.03, momentum=0.9, weightDecay=0.1),
            trainable=["up.*", "head.weight"],
        ),
        batch=IMAGES,
    ),
    "the transformer, with masked cross-entropy and a falling rate": dict(
        model="transformer",
        options=dict(
            loss="cross-entropy",
            classAxis=-1,
            optimizer=dict(name="adam", learningRate=1e-2, betas=[0, 0.9], epsilon=1e-3, weightDecay=0.1),
        ),
        batch=TOKENS,
        decay=0.8,
    ),
    "the transformer, with soft labels, accumulation and clipping": dict(
        model="transformer",
        options=dict(
            loss="cross-entropy",
            classAxis=-1,
            optimizer=dict(name="sgd", learningRate=0.5),
            accumulation=3,
            maxGradientNorm=0.7,
        ),
        batch=TOKENS | dict(target=["flag", [3, 6, 11]]),
    ),
}


def sample(kind: str, shape: list[int], seed: int) -> Tensor:
    state, shares = seed, []
    for _ in range(math.prod(shape)):
        state = (state * 1664525 + 1013904223) % 2**32
        shares.append((state >> 8) / 2**24)
    share = torch.tensor(shares, dtype=torch.float64).reshape(shape)
    return dict(real=2 * share - 1, flag=(share < 0.5).double(), token=(11 * share).long())[kind]


def loss_of(name: str, output: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    if name == "dice":
        odds = output.sigmoid()
        overlap, sizes = (odds * target * mask).sum((2, 3)), ((odds + target) * mask).sum((2, 3))
        return 1 - ((2 * overlap + 1) / (sizes + 1)).mean()
    if name == "cross-entropy":
        labels = target.movedim(-1, 1) if target.is_floating_point() else target
        losses = functional.cross_entropy(output.movedim(-1, 1), labels, reduction="none")
    elif name == "mse":
        losses = functional.mse_loss(output, target, reduction="none")
    else:
        losses = functional.binary_cross_entropy_with_logits(output, target, reduction="none")
    return (losses * mask).sum() / mask.expand_as(losses).sum().clamp(min=1)


def optimizer_of(parameters: list[nn.Parameter], name: str, **given: Any) -> torch.optim.Optimizer:
    names = dict(learningRate="lr", weightDecay="weight_decay", epsilon="eps")
    settings = {names.get(key, key): value for key, value in given.items()}
    if "betas" in settings:
        settings["betas"] = tuple(map(float, settings["betas"]))
    return dict(adam=torch.optim.Adam, adamw=torch.optim.AdamW, sgd=torch.optim.SGD)[name](
        parameters, **settings
    )


def train(network: nn.Module, curve: dict[str, Any]) -> list[float]:
    """In float64, so that the reference has no rounding of its own to speak of."""
    network, options = copy.deepcopy(network).double(), curve["options"]
    patterns, accumulation = options.get("trainable", ["*"]), options.get("accumulation", 1)
    parameters = [p for name, p in network.named_parameters() if any(fnmatch(name, s) for s in patterns)]
    optimizer = optimizer_of(parameters, **options["optimizer"])
    losses = []
    for step in range(STEPS):
        batch = {
            role: sample(*form, seed=1000 * (step % 2) + 100 * place)
            for place, (role, form) in enumerate(curve["batch"].items())
        }
        loss = loss_of(
            options["loss"], network(batch["input"]), batch["target"], batch.get("mask", torch.ones(()))
        )
        losses.append(round(loss.item(), 8))
        (loss / accumulation).backward()
        if (step + 1) % accumulation == 0:
            nn.utils.clip_grad_norm_(parameters, options.get("maxGradientNorm", math.inf))
            optimizer.step()
            optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] *= curve.get("decay", 1)
    return losses


def export(name: str, network: nn.Module, example: Tensor) -> nn.Module:
    # The exporter merges equal initializers, which would tie the norms' weights together.
    for parameter in network.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    torch.onnx.export(
        network.eval(),
        (example,),
        FOLDER / f"{name}.onnx",
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={"input": {0: "batch"}},
        opset_version=18,
        do_constant_folding=name != "unet",
        dynamo=False,
    )
    return network


def main() -> None:
    torch.manual_seed(0)
    networks = dict(
        unet=export("unet", calibrated(UNet(width=4), (2, 1, 1, 188, 188)), torch.randn(1, 1, 1, 100, 100)),
        residual=export("residual", ResidualUNet(), torch.randn(2, 1, 16, 16)),
        transformer=export("transformer", Transformer(), torch.zeros(3, 6, dtype=torch.int64)),
    )
    curves = {
        name: curve | dict(losses=train(networks[curve["model"]], curve)) for name, curve in CURVES.items()
    }
    (FOLDER / "curves.json").write_text(json.dumps(curves, indent=2) + "\n")


if __name__ == "__main__":
    main()
