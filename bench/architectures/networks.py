"""Networks of many kinds, for which no kernel was tuned. Some go through each of PyTorch's exporters."""

from collections.abc import Callable

import torch
import torchvision
import transformers
from torch import Tensor, nn

from bench.gpu.workloads import large
from bench.workloads.attention import randomized
from bench.workloads.vision import calibrated
from bench.workloads.workload import Workload


class Taking(nn.Module):
    """One tensor of a network's result."""

    def __init__(self, network: nn.Module, key: str) -> None:
        super().__init__()
        self.network, self.key = network, key

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[self.key]


def on_noise(network: nn.Module, *shape: int, dynamo: bool = False) -> Workload:
    if any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
        calibrated(network, (2, *shape[1:]))
    inputs = [{"input": torch.randn(shape)} for _ in range(2)]
    return Workload(network, inputs, outputs=["output"], opset=18, dynamo=dynamo)


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = convolution(inputs, outputs, 1), convolution(3 * half, outputs, 1)
        self.inner = nn.Sequential(convolution(half, half), convolution(half, half))

    def forward(self, x: Tensor) -> Tensor:
        left, right = self.first(x).chunk(2, 1)
        return self.last(torch.cat([left, right, right + self.inner(right)], 1))


class Detector(nn.Module):
    """In the manner of a small YOLO, with 80 classes and its suppression inside."""

    def __init__(self) -> None:
        super().__init__()
        stages = [
            nn.Sequential(convolution(c, 2 * c, 3, 2), CrossStage(2 * c, 2 * c)) for c in (16, 32, 64, 128)
        ]
        self.fine = nn.Sequential(convolution(3, 16, 3, 2), *stages[:3])
        self.coarse = nn.Sequential(stages[3], convolution(256, 128, 1))
        self.pools = nn.ModuleList(nn.MaxPool2d(size, 1, size // 2) for size in (5, 9, 13))
        self.pooled = nn.Sequential(convolution(512, 128, 1), nn.Upsample(scale_factor=2))
        self.head = nn.Sequential(CrossStage(256, 128), convolution(128, 128), nn.Conv2d(128, 84, 1))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        coarse = self.coarse(fine)
        coarse = self.pooled(torch.cat([coarse, *(pool(coarse) for pool in self.pools)], 1))
        cells = self.head(torch.cat([fine, coarse], 1))[0].flatten(1).T
        side = torch.arange(fine.shape[-1])
        centres = torch.stack(torch.meshgrid(side, side, indexing="xy"), -1).flatten(0, 1)
        reach = cells[:, :4].exp() * 2
        boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1)
        scores = cells[:, 4:].sigmoid().amax(1)
        kept = torchvision.ops.nms(boxes, scores, 0.45)[:20]
        return torch.cat([boxes[kept], scores[kept, None]], 1)


def two_stage_heads() -> Workload:
    """Mask R-CNN's mask branch, on a feature map and 30 regions."""

    class Heads(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            corners = torch.rand(30, 2) * 30
            self.boxes = torch.cat([corners, corners + 2 + torch.rand(30, 2) ** 3 * 30], 1)
            self.masks = nn.Sequential(
                torchvision.models.detection.mask_rcnn.MaskRCNNHeads(256, [256] * 4, 1),
                torchvision.models.detection.mask_rcnn.MaskRCNNPredictor(256, 256, 91),
            )

        def forward(self, x: Tensor) -> Tensor:
            return self.masks(torchvision.ops.roi_align(x, [self.boxes], 14))

    return on_noise(Heads(), 1, 256, 64, 64)


def deeplab() -> Workload:
    network = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return on_noise(Taking(network, "out"), 1, 3, 321, 321)


def segformer() -> Workload:
    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    return on_noise(Taking(randomized(network), "logits"), 1, 3, 256, 256, dynamo=True)


def whisper() -> Workload:
    """Whisper-tiny's encoder, on 30 seconds of sound."""
    encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(transformers.WhisperConfig())
    return on_noise(Taking(randomized(encoder), "last_hidden_state"), 1, 80, 3000, dynamo=True)


def wav2vec2() -> Workload:
    """The base model with four of its layers, on two seconds."""
    network = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=4))
    return on_noise(Taking(randomized(network), "last_hidden_state"), 1, 32000)


def mesh_net() -> Workload:
    """A dilated 3-D network of five channels, as brain scans are segmented with."""
    layers: list[nn.Module] = []
    for inputs, dilation in zip((1, *[5] * 6), (1, 2, 4, 8, 4, 2, 1), strict=True):
        layers += [nn.Conv3d(inputs, 5, 3, padding=dilation, dilation=dilation), nn.ELU()]
    return on_noise(randomized(nn.Sequential(*layers, nn.Conv3d(5, 3, 1))), 1, 1, 64, 64, 64)


def image_classifier(name: str, dynamo: bool) -> Workload:
    return on_noise(torchvision.models.get_model(name), 1, 3, 224, 224, dynamo=dynamo)


ARCHITECTURES: dict[str, Callable[[], Workload]] = {
    "detector": lambda: on_noise(Detector(), 1, 3, 416, 416),
    "mask-heads": two_stage_heads,
    "deeplab": deeplab,
    "segformer": segformer,
    "whisper": whisper,
    "wav2vec2": wav2vec2,
    "vae-128": lambda: on_noise(large.vae_decoder().network, 1, 4, 16, 16),
    "unet-3d": lambda: large.unet_3d(48),
    "mesh-net": mesh_net,
    "resnet-18": lambda: image_classifier("resnet18", dynamo=True),
    "regnet": lambda: image_classifier("regnet_y_800mf", dynamo=False),
    "shufflenet": lambda: image_classifier("shufflenet_v2_x1_0", dynamo=True),
}

IN_INT8 = ("deeplab", "segformer", "resnet-18", "regnet", "shufflenet")
