"""Writes the page's built-in model beside this script. Its weights are classic filters, not trained."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

LUMA = [0.299, 0.587, 0.114]
# Grey, then the first colours that dunlin/media gives to classes, so each hue is drawn as itself.
COLOURS = [
    (0, 0, 0),
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (240, 228, 66),
    (204, 121, 167),
    (0, 114, 178),
    (213, 94, 0),
]


def convolution(weights: Tensor) -> nn.Conv2d:
    outputs, inputs, height, width = weights.shape
    layer = nn.Conv2d(
        inputs,
        outputs,
        (height, width),
        padding=(height // 2, width // 2),
        padding_mode="replicate",
        bias=False,
    )
    layer.weight.data = weights
    return layer


class Filters(nn.Module):
    """[1, 3, height, width], from 0 to 1, to a mask, the scores of classes, and a map."""

    def __init__(self) -> None:
        super().__init__()
        # Sobel's kernels of five taps, across and down.
        slope = torch.outer(torch.tensor([1.0, 4, 6, 4, 1]) / 16, torch.tensor([-1.0, -2, 0, 2, 1]) / 8)
        self.grey = convolution(torch.tensor(LUMA).view(1, 3, 1, 1))
        self.gradient = convolution(torch.stack([slope, slope.T])[:, None])
        colours = torch.tensor(COLOURS).float()
        hues = functional.normalize(colours - colours.mean(1, keepdim=True))
        self.hue = convolution(hues[:, :, None, None])
        # Grey wins wherever no hue is stronger than this.
        self.hue.bias = nn.Parameter(0.09 * torch.eye(len(COLOURS))[0])

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        strength = self.gradient(self.grey(picture)).square().sum(1, keepdim=True).sqrt()
        detail = functional.avg_pool2d(functional.avg_pool2d(strength, 4), 5, 1, 2, count_include_pad=False)
        return torch.sigmoid(200 * (strength - 0.03)), self.hue(functional.avg_pool2d(picture, 2)), detail


outputs = ["edges", "colours", "detail"]
torch.onnx.export(
    Filters().eval(),
    (torch.rand(1, 3, 32, 32),),
    Path(__file__).parent / "filters.onnx",
    input_names=["picture"],
    output_names=outputs,
    dynamic_axes={"picture": {2: "height", 3: "width"}}
    | {name: {2: f"{name}_height", 3: f"{name}_width"} for name in outputs},
    opset_version=18,
    dynamo=False,
)
