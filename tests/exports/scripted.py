"""Writes the scripted PyTorch models beside this file, for tests/node/exports.test.mjs. It needs PyTorch."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.jit._script import script  # torch.jit no longer exports it


class Unbind(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        total = x[0] * 0
        for row in x.unbind(0):
            total = total + row
        return torch.stack(x.unbind(1)), total


class Where(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        places = torch.where(x > 0)
        return x[places[0], places[1]], places[0]


for module in (Unbind(), Where()):
    torch.onnx.export(
        script(module),
        (torch.ones(4, 3),),
        Path(__file__).with_name(f"{type(module).__name__.lower()}.onnx"),
        dynamo=False,
        opset_version=17,
        input_names=["x"],
        output_names=["first", "second"],
        dynamic_axes={"x": {0: "rows", 1: "columns"}},
    )
