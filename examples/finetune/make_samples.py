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
STEEPNESS = 5
# Adam moves every weight at one pace, so this makes the shortcut learn ten times as fast.
SHORTCUT_GAIN = 10


def block(inputs: int, outputs: int) -> nn.Module:
    layers = [nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU())


def thresholds() -> nn.Module:
    """Sixteen soft thresholds on a pixel: eight across the range of brightness, and eight on its colour."""
    layer = nn.Conv2d(3, 16, 1)
    colours = torch.randn(8, 3)
    directions = torch.cat([torch.full((8, 3), 1 / 3), (colours - colours.mean(1, keepdim=True)) / 2])
    levels = torch.cat([torch.linspace(-0.8, 0.6, 8), torch.zeros(8)])
    layer.weight.data = STEEPNESS * directions[..., None, None]
    layer.bias.data = -STEEPNESS * levels
    return nn.Sequential(layer, nn.Tanh())


class UNet(nn.Module):
    """Small enough to train on a phone, and with no norms, so that it can be run in tiles.

    A plain U-Net needs hundreds of steps to find a dim object, and blurs the edges that no stroke has marked.
    This one starts from thresholds, which also reach the output directly: so it learns brightness and colour
    first, and shapes where those are not enough.
    """

    def __init__(self, classes: int = 4) -> None:
        super().__init__()
        self.thresholds = thresholds()
        self.down = nn.ModuleList([block(16, 8), block(8, 16)])
        self.bottom = block(16, 32)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, stride=2) for c in (16, 8))
        self.up = nn.ModuleList(block(2 * c, c) for c in (16, 8))
        self.head = nn.Conv2d(8, classes, 1)
        self.shortcut = nn.Conv2d(16, classes, 1, bias=False)
        # Untrained, it calls everything background.
        nn.init.normal_(self.head.weight, std=0.02)
        nn.init.zeros_(self.shortcut.weight)
        self.head.bias.data = torch.eye(classes)[0]

    def forward(self, picture: Tensor) -> Tensor:
        x = features = self.thresholds(picture)
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x = up(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x) + SHORTCUT_GAIN * self.shortcut(features)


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
