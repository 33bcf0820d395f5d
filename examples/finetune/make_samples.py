"""Writes the page's sample image and its untrained U-Net beside this script.

.cache/python-torch/bin/python -m examples.finetune.make_samples

The image is scikit-image's colonic glands, from the Center for Microscopy and Molecular Imaging. It has no
known copyright restrictions.
"""

from pathlib import Path

import torch
from PIL import Image
from skimage.data import immunohistochemistry
from torch import Tensor, nn

FOLDER = Path(__file__).parent


def block(inputs: int, outputs: int) -> nn.Module:
    layers = [nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU())


class UNet(nn.Module):
    """Small enough to train on a phone. With no norms, a pixel's answer depends only on its neighbours."""

    def __init__(self, inputs: int = 3, classes: int = 4) -> None:
        super().__init__()
        self.down = nn.ModuleList([block(inputs, 8), block(8, 16)])
        self.bottom = block(16, 32)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, stride=2) for c in (16, 8))
        self.up = nn.ModuleList(block(2 * c, c) for c in (16, 8))
        self.head = nn.Conv2d(8, classes, 1)
        # Untrained, it calls everything background.
        nn.init.normal_(self.head.weight, std=0.02)
        self.head.bias.data = torch.eye(classes)[0] / 2

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x = up(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


def main() -> None:
    torch.manual_seed(0)
    image = Image.fromarray(immunohistochemistry()).resize((424, 424), Image.Resampling.LANCZOS)
    image.save(FOLDER / "glands.jpg", quality=85)
    free = {0: "batch", 2: "height", 3: "width"}
    torch.onnx.export(
        UNet().eval(),
        (torch.zeros(1, 3, 64, 64),),
        FOLDER / "unet.onnx",
        input_names=["picture"],
        output_names=["logits"],
        dynamic_axes={"picture": free, "logits": free},
        opset_version=18,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
