"""Small networks whose exports disguise a constant as a weight, or the reverse."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional


class Recurrent(nn.Module):
    """The first state is zeros, which the exporter stores."""

    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        self.layer = layer
        self.head = nn.Linear(layer.hidden_size * (1 + layer.bidirectional), 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layer(x)[0])


def bare_norms() -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(2, 4, 3, bias=False),
        nn.InstanceNorm1d(4),
        nn.Tanh(),
        nn.BatchNorm1d(4, affine=False),
        nn.Conv1d(4, 4, 3),
        nn.LayerNorm(4, elementwise_affine=False),
        nn.Linear(4, 3),
    )


def group_norms() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.GroupNorm(2, 4),
        nn.SiLU(),
        nn.Conv2d(4, 4, 3, bias=False),
        nn.GroupNorm(4, 4),
        nn.SiLU(),
        nn.Conv2d(4, 2, 1),
    )


class MaskedAttention(nn.Module):
    """One mask is a buffer, and the other is made on the way. Both are finite."""

    def __init__(self) -> None:
        super().__init__()
        self.mix, self.head = nn.Linear(8, 24), nn.Linear(8, 3)
        self.causal = nn.Buffer(torch.full((6, 6), -1e4).triu(1))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.mix(x).chunk(3, -1)
        scores = q @ k.transpose(1, 2) / 8**0.5 + self.causal
        return self.head((scores.softmax(-1) * torch.ones(6, 6, dtype=x.dtype).triu(-3)) @ v)


class Rotary(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix, self.head = nn.Linear(8, 24, bias=False), nn.Linear(8, 3)
        angles = torch.outer(torch.arange(6.0), 100 ** -(torch.arange(4) / 4)).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def rotate(self, x: Tensor) -> Tensor:
        return x * self.cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * self.sin

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.mix(x).chunk(3, -1)
        return self.head((self.rotate(q) @ self.rotate(k).transpose(1, 2)).softmax(-1) @ v)


class OwnLoss(nn.Module):
    """It computes its own loss, with class weights."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(8, 3)
        self.loss = nn.CrossEntropyLoss(torch.tensor([0.3, 1.1, 2.7]))

    def forward(self, x: Tensor) -> Tensor:
        return self.loss(self.layer(x), x[:, :3].argmax(1))


class Edges(nn.Module):
    """A fixed normalisation and a fixed Sobel filter come before the layers."""

    def __init__(self) -> None:
        super().__init__()
        sobel = torch.tensor([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]])
        self.mean = nn.Buffer(torch.tensor([0.485, 0.456]).view(1, 2, 1, 1))
        self.std = nn.Buffer(torch.tensor([0.229, 0.224]).view(1, 2, 1, 1))
        self.sobel = nn.Buffer(torch.stack([sobel, sobel.T])[:, None] / 8)
        self.layers = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Tanh(), nn.Conv2d(4, 2, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(functional.conv2d((x - self.mean) / self.std, self.sobel, groups=2))


def volume_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, padding=1, bias=False),
        nn.InstanceNorm3d(outputs, affine=True),
        nn.SiLU(),
        nn.Conv3d(outputs, outputs, 3, padding=1, bias=False),
        nn.InstanceNorm3d(outputs, affine=True),
        nn.SiLU(),
    )


class VolumeUNet(nn.Module):
    """Its norms are fresh, so their weights are all equal."""

    def __init__(self) -> None:
        super().__init__()
        self.down, self.bottom, self.up = volume_block(1, 2), volume_block(2, 4), volume_block(4, 2)
        self.grow, self.head = nn.ConvTranspose3d(4, 2, 2, 2), nn.Conv3d(2, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        low = self.bottom(functional.avg_pool3d(skip, 2))
        return self.head(self.up(torch.cat([skip, self.grow(low)], 1)))


class Gate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer, self.gamma = nn.Linear(8, 8), nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gamma * self.layer(x).tanh()


class Scalars(nn.Module):
    """Two gates at zero, the exponent of a generalised mean, and a temperature."""

    def __init__(self) -> None:
        super().__init__()
        self.gates, self.head = nn.Sequential(Gate(), Gate()), nn.Linear(8, 3)
        self.p, self.temperature = nn.Parameter(torch.full((1,), 3.0)), nn.Parameter(torch.tensor(0.7))

    def forward(self, x: Tensor) -> Tensor:
        pooled = (functional.softplus(self.gates(x)) + 1e-3).pow(self.p).mean(1).pow(1 / self.p)
        return self.head(pooled * 0.5) / self.temperature


class TwoHeads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
        self.kind, self.size = nn.Linear(8, 11), nn.Linear(8, 2)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.body(x)
        return self.kind(hidden), self.size(hidden)


class Repeated(nn.Module):
    """One block is used twice, and another is an equal copy of it."""

    def __init__(self) -> None:
        super().__init__()
        self.shared, self.other = (nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Tanh()) for _ in "ab")
        self.other.load_state_dict(self.shared.state_dict())

    def forward(self, x: Tensor) -> Tensor:
        return self.other(self.shared(self.shared(x)))


class Tied(nn.Module):
    """The head is the embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.mix, self.head = nn.Embedding(11, 8), nn.Linear(8, 8), nn.Linear(8, 11, False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.mix(self.embedding(tokens)).tanh())


def normalised() -> nn.Module:
    """No batch norm follows a layer, so no exporter folds one away."""
    return nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.SiLU(),
        nn.BatchNorm2d(4),
        nn.Conv2d(4, 4, 3),
        nn.SiLU(),
        nn.BatchNorm2d(4, momentum=0.3),
        nn.Flatten(),
        nn.Linear(64, 3),
    )


def classifier(dropout: float = 0) -> nn.Module:
    """A batch norm follows the convolution, as most people write it, so exporters fold it away."""
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.SiLU(),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(144, 3),
    )


def trained_classifier() -> nn.Module:
    """Its batch norm has seen data, so no file can tell it from the convolution."""
    network = classifier()
    network(torch.randn(8, 2, 8, 8) + 1)
    return network


class Twice(nn.Module):
    """The middle matrix is small enough to be folded at each use, and too large to be merged again."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.middle = nn.Linear(8, 33), nn.Linear(33, 33)

    def forward(self, x: Tensor) -> Tensor:
        return self.middle(self.middle(self.first(x)).tanh())


def copies() -> nn.Module:
    """Two layers start equal, and have no bias that would show them to be two."""
    layer = nn.Linear(8, 8, bias=False)
    return nn.Sequential(layer, nn.Tanh(), copy.deepcopy(layer))


class LogScale(nn.Module):
    """As in CLIP. torch.export stores the exponential in place of the parameter."""

    def __init__(self) -> None:
        super().__init__()
        self.layer, self.logit_scale = nn.Linear(8, 3), nn.Parameter(torch.tensor(1.5))

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x) * self.logit_scale.exp()
