"""Writes the page's sample image and its untrained U-Net beside this script.

.cache/python-torch/bin/python -m examples.finetune.make_samples

The image is scikit-image's colonic glands, from the Center for Microscopy and Molecular Imaging. It has no
known copyright restrictions.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage.data import immunohistochemistry

from bench.workloads.vision import UNet, calibrated

FOLDER = Path(__file__).parent


def main() -> None:
    torch.manual_seed(0)
    image = Image.fromarray(immunohistochemistry()).resize((424, 424), Image.Resampling.LANCZOS)
    image.save(FOLDER / "glands.jpg", quality=85)

    # A quarter of the usual width. The batch norms take the image's statistics, and keep them in training.
    example = torch.tensor(np.array(image.convert("L").resize((300, 300))) / 127.5 - 1).float()[
        None, None, None
    ]
    network = calibrated(UNet(width=8), example.shape)
    network(example)
    plane = {3: "height", 4: "width"}
    torch.onnx.export(
        network.eval(),
        (example,),
        FOLDER / "unet.onnx",
        input_names=["raw"],
        output_names=["logits"],
        dynamic_axes={"raw": plane, "logits": {axis: f"output_{name}" for axis, name in plane.items()}},
        opset_version=18,
        do_constant_folding=False,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
