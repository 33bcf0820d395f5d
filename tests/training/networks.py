"""The small networks whose training is compared with PyTorch's."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    """It is smooth. With so few pixels, one that rounding takes across a ReLU's corner changes the curve."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.InstanceNorm2d(outputs, affine=True),
            nn.SiLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.InstanceNorm2d(outputs, affine=True),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(self.body(x) + self.shortcut(x))


class ResidualUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([Residual(1, 4), Residual(4, 6, 2), Residual(6, 8, 2)])
        self.up = nn.ModuleList([Residual(14, 6), Residual(10, 4)])
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [x := down(x) for down in self.down]
        for up, skip, mode in zip(self.up, skips[1::-1], ("nearest", "bilinear"), strict=True):
            x = up(torch.cat([skip, functional.interpolate(x, scale_factor=2, mode=mode)], 1))
        return self.head(x)


class Layer(nn.Module):
    """Causal attention with two heads, then a perceptron."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.mix = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width)
        self.perceptron = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.mix(self.norms[0](x)).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.perceptron(self.norms[1](x))


class Transformer(nn.Module):
    """[batch, 6] tokens below 11 to [batch, 6, 11] logits."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Embedding(11, width)
        self.positions = nn.Parameter(torch.randn(6, width))
        self.layers = nn.Sequential(Layer(width), Layer(width))
        self.head = nn.Linear(width, 11)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.layers(self.embedding(tokens) + self.positions))
