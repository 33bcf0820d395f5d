"""Exports networks with both of PyTorch's exporters, as they are by default, and trains each in PyTorch.

.cache/python-torch/bin/python -m tests.training.exports [FOLDER]

It writes NAME-script.onnx, NAME-dynamo.onnx and NAME.json, and keeps a file that is there already. With no
folder it writes the few that are committed, in exported/ beside this script.
"""

import copy
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional

import onnx

from . import architectures, pitfalls
from .references import sample

STEPS = 50
ROWS, SEQUENCES, TOKENS = ("real", [4, 8]), ("real", [3, 6, 8]), ("token", [3, 6])
SIGNALS, IMAGES, VOLUMES = ("real", [3, 2, 8]), ("real", [3, 2, 8, 8]), ("real", [1, 1, 4, 4, 4])


@dataclass
class Recipe:
    make: Callable[[], nn.Module]
    input: tuple[str, list[int]]
    losses: tuple[str, ...] = ("mse",)  # one for each output
    options: dict[str, Any] = field(default_factory=dict)
    exports_training: bool = False
    folds: bool = True  # as both exporters do by default


def language_model(make: Callable[[], nn.Module]) -> Recipe:
    return Recipe(make, TOKENS, ("cross-entropy",), dict(classAxis=-1))


RECIPES = dict(
    lstm=Recipe(lambda: pitfalls.Recurrent(nn.LSTM(8, 4, batch_first=True)), SEQUENCES),
    bare_norms=Recipe(pitfalls.bare_norms, SIGNALS),
    group_norms=Recipe(pitfalls.group_norms, IMAGES),
    masks=Recipe(pitfalls.MaskedAttention, SEQUENCES),
    rotary=Recipe(pitfalls.Rotary, SEQUENCES),
    own_loss=Recipe(pitfalls.OwnLoss, ROWS, ("output",)),
    sobel=Recipe(pitfalls.Edges, IMAGES),
    unet3d=Recipe(pitfalls.VolumeUNet, VOLUMES),
    scalars=Recipe(pitfalls.Scalars, SEQUENCES),
    two_heads=Recipe(pitfalls.TwoHeads, ROWS, ("cross-entropy", "mse")),
    repeated=Recipe(pitfalls.Repeated, ROWS),
    repeated_rows=Recipe(pitfalls.Repeated, SEQUENCES),
    twice=Recipe(pitfalls.Twice, SEQUENCES),
    copies=Recipe(pitfalls.copies, SEQUENCES),
    log_scale=Recipe(pitfalls.LogScale, ROWS),
    fresh_norms=Recipe(pitfalls.classifier, IMAGES, options=dict(batchNorm="batch")),
    trained_norms=Recipe(pitfalls.trained_classifier, IMAGES),
    dropout=Recipe(lambda: pitfalls.classifier(0.25), IMAGES, exports_training=True),
    tied=language_model(pitfalls.Tied),
    batch_norms=Recipe(pitfalls.normalised, IMAGES),
    batch_statistics=Recipe(pitfalls.normalised, IMAGES, options=dict(batchNorm="batch")),
    training_mode=Recipe(pitfalls.normalised, IMAGES, exports_training=True),
    bert=language_model(architectures.bert),
    gpt2=language_model(architectures.gpt2),
    llama=language_model(architectures.llama),
    vit=Recipe(architectures.vit, IMAGES),
    convnext=Recipe(architectures.convnext, IMAGES),
    mixer=Recipe(architectures.mixer, IMAGES),
    resnet=Recipe(architectures.resnet, IMAGES),
    resnet_groups=Recipe(architectures.resnet_groups, IMAGES),
    decoder=Recipe(architectures.Decoder, SEQUENCES),
    mobile=Recipe(architectures.mobile, IMAGES),
    autoencoder=Recipe(architectures.autoencoder, IMAGES),
    perceptron=Recipe(architectures.perceptron, ROWS),
    temporal=Recipe(architectures.temporal, SIGNALS),
    encoder=Recipe(architectures.Encoder, SEQUENCES),
    graph=Recipe(architectures.GraphNetwork, SEQUENCES),
    gru=Recipe(lambda: pitfalls.Recurrent(nn.GRU(8, 4, 2, batch_first=True, bidirectional=True)), SEQUENCES),
)

# The cure that the warnings advise.
RECIPES |= {
    f"{name}_unfolded": replace(RECIPES[name], folds=False)
    for name in ("trained_norms", "log_scale", "gpt2", "vit")
}
SIMPLIFIED = ("bare_norms", "group_norms", "unet3d", "vit")
COMMITTED = (
    "bare_norms",
    "dropout",
    "fresh_norms",
    "lstm",
    "repeated_rows",
    "scalars",
    "sobel",
    "tied",
    "trained_norms",
    "training_mode",
    "two_heads",
)


def outputs_of(network: nn.Module, x: Tensor) -> tuple[Tensor, ...]:
    outputs = network(x)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def target_form(loss: str, output: Tensor) -> tuple[str, list[int]]:
    return ("token", list(output.shape[:-1])) if loss == "cross-entropy" else ("real", list(output.shape))


def loss_of(loss: str, output: Tensor, seed: int) -> Tensor:
    target = sample(*target_form(loss, output), seed)
    if loss == "cross-entropy":
        return functional.cross_entropy(output.flatten(0, -2), target.flatten())
    return functional.mse_loss(output, target) if loss == "mse" else output


def train(network: nn.Module, recipe: Recipe) -> dict[str, Any]:
    """With Adam's defaults, in float64, on two batches in turn. `final` is the first output afterwards."""
    network = copy.deepcopy(network).double().train(recipe.exports_training or "batchNorm" in recipe.options)
    optimizer, losses = torch.optim.Adam(network.parameters()), []
    for step in range(STEPS):
        seed = 1000 * (step % 2)
        outputs = outputs_of(network, sample(*recipe.input, seed))
        pairs = list(zip(recipe.losses, outputs, strict=True))
        loss = sum(loss_of(*pair, seed + 100 * (1 + i)) for i, pair in enumerate(pairs))
        losses.append(round(loss.item(), 6))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    final = outputs_of(network.eval(), sample(*recipe.input, 0))[0].flatten()[:12]
    return dict(
        input=recipe.input,
        terms=[dict(name=name, target=target_form(name, output)) for name, output in pairs],
        options=recipe.options,
        count=sum(p.numel() for p in network.parameters() if p.grad is not None),
        losses=losses,
        final=[round(value, 6) for value in final.tolist()],
    )


def export(network: nn.Module, recipe: Recipe, path: Path, dynamo: bool) -> None:
    example = sample(*recipe.input, 0)
    mode = torch.onnx.TrainingMode.TRAINING if recipe.exports_training else torch.onnx.TrainingMode.EVAL
    torch.onnx.export(
        copy.deepcopy(network).train(recipe.exports_training),
        (example.float() if example.is_floating_point() else example,),
        path,
        input_names=["input"],
        dynamo=dynamo,
        **(
            dict(external_data=False, verbose=False, optimize=recipe.folds)
            if dynamo
            else dict(training=mode, do_constant_folding=recipe.folds)
        ),
    )


def write(folder: Path, name: str, recipe: Recipe) -> None:
    torch.manual_seed(0)
    network = recipe.make()
    for exporter in ("script", "dynamo"):
        if not (path := folder / f"{name}-{exporter}.onnx").exists():
            export(network, recipe, path, exporter == "dynamo")
    if not (path := folder / f"{name}.json").exists():
        path.write_text(json.dumps(train(network, recipe)) + "\n")


def drop_stack_traces(path: Path) -> None:
    """They name the folders of the machine that made the file."""
    model = onnx.load(path)
    for node in model.graph.node:
        for trace in [entry for entry in node.metadata_props if entry.key.endswith("stack_trace")]:
            node.metadata_props.remove(trace)
    onnx.save(model, path)


def simplify(folder: Path, name: str) -> None:
    """onnxruntime's optimiser removes the exporter's aliases, and makes initializers of its constants."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / f"{name}-simplified.onnx")
    onnxruntime.InferenceSession(folder / f"{name}-script.onnx", options)


def main(given: list[str]) -> None:
    folder = Path(given[0]) if given else Path(__file__).parent / "exported"
    folder.mkdir(parents=True, exist_ok=True)
    for name in RECIPES if given else COMMITTED:
        write(folder, name, RECIPES[name])
        if not given:
            drop_stack_traces(folder / f"{name}-dynamo.onnx")
        elif name in SIMPLIFIED:
            simplify(folder, name)


if __name__ == "__main__":
    main(sys.argv[1:])
