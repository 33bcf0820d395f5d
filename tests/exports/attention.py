"""Writes the attention models beside this file, for attention-kernels.mjs. It needs PyTorch.

PyTorch exports them in float32 and float16, and onnxruntime's quantiser turns the first into QDQ.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static
from torch import Tensor, nn

WIDTH, HEADS, GROUPS, SIZE = 16, 4, 2, 4


class Attention(nn.Module):
    """Causal and grouped, as a Llama's."""

    def __init__(self, is_fused: bool) -> None:
        super().__init__()
        self.is_fused = is_fused
        self.projections = nn.ModuleList(nn.Linear(WIDTH, heads * SIZE) for heads in (HEADS, GROUPS, GROUPS))

    def forward(self, x: Tensor) -> Tensor:
        batch, tokens, _ = x.shape
        q, k, v = (project(x).view(batch, tokens, -1, SIZE).transpose(1, 2) for project in self.projections)
        k, v = (
            heads[:, :, None].expand(-1, -1, HEADS // GROUPS, -1, -1).reshape(batch, HEADS, tokens, SIZE)
            for heads in (k, v)
        )
        if self.is_fused:
            y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            scores = q @ k.transpose(2, 3) * SIZE**-0.5 + x.new_full((tokens, tokens), -20).triu(1)
            y = scores.softmax(-1, dtype=torch.float32).to(x.dtype) @ v
        return y.transpose(1, 2).reshape(batch, tokens, WIDTH)


class Samples(CalibrationDataReader):
    def __init__(self) -> None:
        self.feeds: Iterator[dict[str, NDArray[np.float32]]] = (
            {"x": (2 * torch.rand(1, 9, WIDTH) - 1).numpy()} for _ in range(8)
        )

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.feeds, None)


def path_of(name: str) -> Path:
    return Path(__file__).with_name(f"attention-{name}.onnx")


for name, is_fused, dtype in (
    ("eager-float32", False, torch.float32),
    ("eager-float16", False, torch.float16),
    ("sdpa-float32", True, torch.float32),
    ("sdpa-float16", True, torch.float16),
):
    torch.manual_seed(0)
    torch.onnx.export(
        Attention(is_fused).to(dtype),
        (torch.ones(2, 5, WIDTH, dtype=dtype),),
        path_of(name),
        dynamo=False,
        opset_version=17,
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": {0: "batch", 1: "tokens"}},
    )
quantize_static(path_of("eager-float32"), path_of("eager-qdq"), Samples(), QuantFormat.QDQ)
