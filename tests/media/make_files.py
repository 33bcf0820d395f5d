"""Writes tests/media/files with tifffile and Pillow. The test computes `pattern` too."""

from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import DTypeLike
from PIL import Image

FOLDER = Path(__file__).parent / "files"
WIDTH, HEIGHT = 19, 13
ORIENTATION = 274


def pattern(
    levels: int, dtype: DTypeLike, slices: int = 1, channels: int = 1, height: int = HEIGHT
) -> np.ndarray:
    """[slices, channels, height, width], squeezed."""
    z, c, y, x = np.indices((slices, channels, height, WIDTH), dtype=np.int64)
    return np.squeeze((x * 2099 + y * 5003 + c * 7919 + z * 104729) % levels).astype(dtype)


def write_with_tifffile() -> None:
    grey, colour = pattern(65536, np.uint16), pattern(65536, np.uint16, channels=3)
    stack = pattern(65536, np.uint16, slices=3, channels=2)
    files = {
        "tiled-deflate": (grey, {"tile": (16, 16), "compression": "zlib", "predictor": True}),
        "big-endian-predicted": (grey, {"byteorder": ">", "compression": "zlib", "predictor": True}),
        "big-endian-strips": (pattern(256, np.uint8, height=300), {"byteorder": ">", "rowsperstrip": 1}),
        "bigtiff": (grey, {"bigtiff": True}),
        "int16": (grey.astype(np.int16), {}),
        "uint32": (pattern(2**32, np.uint32), {}),
        "float32": (grey.astype(np.float32), {}),
        "planar": (colour, {"photometric": "rgb", "planarconfig": "separate"}),
        "pages": (pattern(65536, np.uint16, slices=5), {}),
        "imagej": (stack, {"imagej": True, "byteorder": ">", "metadata": {"axes": "ZCYX"}}),
        "ome": (
            stack.swapaxes(0, 1),
            {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CZYX"}},
        ),
        "white-is-zero": (255 - pattern(256, np.uint8), {"photometric": "miniswhite"}),
    }
    for name, (samples, options) in files.items():
        tifffile.imwrite(FOLDER / f"{name}.tif", samples, **options)


def write_with_pillow() -> None:
    grey = Image.fromarray(pattern(65536, np.uint16))
    rgba = Image.fromarray(np.moveaxis(pattern(256, np.uint8, channels=4), 0, -1))
    indexed = Image.fromarray(pattern(4, np.uint8))
    indexed.putpalette([0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32])
    for compression in ["tiff_lzw", "packbits", "zstd"]:
        grey.save(FOLDER / f"{compression.removeprefix('tiff_')}.tif", compression=compression)
    # The first fills LZW's table more than once, and the second's codes stand for many bytes each.
    for name, samples in {
        "lzw-long": pattern(65536, np.uint16, height=300),
        "lzw-repeats": pattern(2, np.uint8, height=300),
    }.items():
        Image.fromarray(samples).save(FOLDER / f"{name}.tif", compression="tiff_lzw")
    grey.save(FOLDER / "grey16.png")
    for extension in ["png", "tif"]:
        rgba.save(FOLDER / f"rgba.{extension}")
        indexed.save(FOLDER / f"palette.{extension}")
        Image.fromarray(pattern(2, np.bool_)).save(FOLDER / f"bits.{extension}")


def write_turned() -> None:
    """Each is the same picture once it is upright."""
    turns = Image.Transpose
    stored = [
        turns.FLIP_LEFT_RIGHT,
        turns.ROTATE_180,
        turns.FLIP_TOP_BOTTOM,
        turns.TRANSPOSE,
        turns.ROTATE_90,
    ]
    for orientation, turn in enumerate([*stored, turns.TRANSVERSE, turns.ROTATE_270], start=2):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        Image.fromarray(pattern(256, np.uint8)).transpose(turn).save(
            FOLDER / f"turned-{orientation}.png", exif=exif
        )


write_with_tifffile()
write_with_pillow()
write_turned()
