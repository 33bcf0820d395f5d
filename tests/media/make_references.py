"""Writes tests/media/references: three pictures, and what Pillow and torchvision make of them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision import transforms
from torchvision.transforms import InterpolationMode, functional

FOLDER = Path(__file__).parent / "references"
ORIENTATION = 274
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
BILINEAR = Image.Resampling.BILINEAR


def write_pictures() -> None:
    """Waves, a sharp edge and noise, at a size that nothing divides."""
    y, x = np.indices((43, 61))
    waves = np.stack([np.sin(x / 5 + y / 9), np.cos(y / 4), np.sin((x - y) / 7)], axis=-1)
    noise = np.random.default_rng(0).uniform(-25, 25, waves.shape)
    pixels = (110 + 60 * waves + 50 * (x > 2 * y)[..., None] + noise).astype(np.uint8)
    alpha = np.clip(8 * x - 100, 0, 255).astype(np.uint8)
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    Image.fromarray(pixels).save(FOLDER / "opaque.png")
    Image.fromarray(np.dstack([pixels, alpha])).save(FOLDER / "clear.png")
    Image.fromarray(pixels).save(FOLDER / "turned.jpg", quality=90, subsampling="4:4:4", exif=exif)


def over(colour: tuple[int, int, int], image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")


def resized(size: list[int], mode: InterpolationMode) -> Callable[[Image.Image], Tensor]:
    return lambda image: functional.resize(functional.to_tensor(image), size, mode).clamp(0, 1)


imagenet = transforms.Compose(
    [
        transforms.Resize(24),
        transforms.CenterCrop(21),
        transforms.ToTensor(),
        transforms.Normalize(**IMAGENET),
    ]
)

# The picture, toTensor's options, and the reference. torchvision resizes in reals, and Pillow in bytes.
CASES: dict[str, tuple[str, dict[str, Any], Callable[[Image.Image], Tensor | Image.Image]]] = {
    "torchvision-bilinear": (
        "opaque.png",
        {"width": 23, "height": 17},
        resized([17, 23], InterpolationMode.BILINEAR),
    ),
    "torchvision-bicubic": (
        "opaque.png",
        {"width": 77, "height": 5, "filter": "bicubic"},
        resized([5, 77], InterpolationMode.BICUBIC),
    ),
    "pillow-imagenet": (
        "opaque.png",
        {"width": 21, "height": 21, "fit": "crop", "cropFraction": 21 / 24, **IMAGENET},
        imagenet,
    ),
    "pillow-enlarged": (
        "opaque.png",
        {"width": 7, "height": 59},
        lambda image: image.resize((7, 59), BILINEAR),
    ),
    "pillow-nearest": (
        "opaque.png",
        {"width": 19, "height": 13, "filter": "nearest"},
        lambda image: image.resize((19, 13), Image.Resampling.NEAREST),
    ),
    "pillow-letterbox": (
        "opaque.png",
        {"width": 19, "height": 22, "fit": "letterbox", "fill": 114},
        lambda image: ImageOps.pad(image, (19, 22), BILINEAR, (114, 114, 114)),
    ),
    "pillow-grey-region": (
        "opaque.png",
        {
            "width": 13,
            "height": 11,
            "channels": "grey",
            "region": {"x": 7, "y": 3, "width": 31, "height": 29},
        },
        lambda image: image.crop((7, 3, 38, 32)).resize((13, 11), BILINEAR).convert("L"),
    ),
    "pillow-transparent": (
        "clear.png",
        {"width": 23, "height": 17, "background": [255, 128, 0]},
        lambda image: over((255, 128, 0), image).resize((23, 17), BILINEAR),
    ),
    "pillow-turned": (
        "turned.jpg",
        {"width": 17, "height": 23},
        lambda image: ImageOps.exif_transpose(image).resize((17, 23), BILINEAR),
    ),
}


def main() -> None:
    write_pictures()
    for name, (picture, _, prepare) in CASES.items():
        result = prepare(Image.open(FOLDER / picture))
        planes = result if torch.is_tensor(result) else functional.to_tensor(result)
        tifffile.imwrite(FOLDER / f"{name}.tif", planes.numpy(), imagej=True, metadata={"axes": "CYX"})
    cases = {name: {"picture": picture, "options": options} for name, (picture, options, _) in CASES.items()}
    (FOLDER / "cases.json").write_text(json.dumps(cases, indent=2) + "\n")


main()
