"""The convolutional workloads."""

import timm
import torch
import torchvision
from torch import Tensor, nn

from .workload import Workload


def calibrated(network: nn.Module, shape: tuple[int, ...]) -> nn.Module:
    """Gives the batch norms the statistics of random inputs, which keeps activations near 1."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.7, 1.0)
            # With half of its units off, a deep random network magnifies rounding errors.
            nn.init.uniform_(layer.bias, 0.2, 0.8)
        elif isinstance(layer, nn.Linear):
            layer.reset_parameters()
    network.train()(torch.randn(shape))
    return network


def classifier(network: nn.Module, size: tuple[int, int] = (224, 224)) -> Workload:
    return Workload(
        calibrated(network, (4, 3, 224, 224)),
        inputs=[{"image": torch.randn(1, 3, *size)} for _ in range(2)],
        outputs=["logits"],
        opset=13,
    )


def mobilenet_v1() -> Workload:
    return classifier(timm.create_model("mobilenetv1_100"))


def mobilenet_v2() -> Workload:
    return classifier(torchvision.models.mobilenet_v2())


def resnet_50() -> Workload:
    return classifier(torchvision.models.resnet50())


def untuned(name: str, size: tuple[int, int]) -> Workload:
    """A network that no kernel was tuned for, at an odd size."""
    return classifier(torchvision.models.get_model(name), size)


class Planar(nn.Module):
    """A 2-D layer applied to [N,C,1,H,W]. It is exported between a Gather and an Unsqueeze."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x.select(2, 0)).unsqueeze(2)


def block(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*map(Planar, layers))


class UNet(nn.Module):
    """cellmap-flow's 2-D microscopy network: [1,1,1,N,N] to [1,3,1,N-88,N-88], 1,927,907 parameters."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        widths = (4 * width, 2 * width, width)
        self.down = nn.ModuleList([block(1, width), block(width, 2 * width), block(2 * width, 4 * width)])
        self.pool = Planar(nn.MaxPool2d(2))
        self.bottom = block(4 * width, 8 * width)
        self.enlarge = nn.ModuleList(Planar(nn.ConvTranspose2d(2 * c, c, 2, stride=2)) for c in widths)
        self.up = nn.ModuleList(block(2 * c, c) for c in widths)
        self.head = Planar(nn.Conv2d(width, 3, 1))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = self.pool(skips[-1])
        x = self.bottom(x)
        for enlarge, up, crop in zip(self.enlarge, self.up, (4, 16, 40), strict=True):
            x = up(torch.cat([skips.pop()[..., crop:-crop, crop:-crop], enlarge(x)], 1))
        return self.head(x)


def unet(size: int) -> Workload:
    return Workload(
        calibrated(UNet(), (2, 1, 1, 188, 188)),
        inputs=[{"raw": torch.randn(1, 1, 1, size, size)} for _ in range(2)],
        outputs=["logits"],
        opset=18,
        fold=False,
    )
