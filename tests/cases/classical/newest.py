"""What opset 28 changed. onnxruntime has no kernels for it yet, so the answers are NumPy's."""

from collections.abc import Iterator

import numpy as np

from ..layout import Array
from .case import Case, reals


def space_to_depth(x: Array) -> Array:
    return x.reshape(2, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(2, 12, 2, 3)


def floored_remainder(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.mod(a, b)


def cases() -> Iterator[Case]:
    crd = {"blocksize": 2, "mode": "CRD"}
    yield Case("SpaceToDepth", "SpaceToDepth", [[reals(2, 3, 4, 6)]], crd, opset=28, formula=space_to_depth)
    for dtype in ["i1", "i2", "i4", "i8"]:
        limits = np.iinfo(dtype)
        x = np.array([[limits.min], [-5], [-1], [0], [5], [limits.max]], dtype)
        run = [[x, np.array([0, 1, limits.bits - 1, limits.bits, 100, -1], dtype)]]
        for direction, shift in {"LEFT": np.left_shift, "RIGHT": np.right_shift}.items():
            yield Case(
                f"BitShift-{direction}-{dtype}",
                "BitShift",
                run,
                {"direction": direction},
                opset=28,
                formula=shift,
            )
    numbers = np.array([0, -0.0, 5.5, -5.5, 2, -2, np.inf, -np.inf, np.nan], "f4")
    yield Case("Mod", "Mod", [[numbers[:, None], numbers]], opset=28, formula=floored_remainder)
    gated = [[reals(2, 5), reals(2, 5)]]
    yield Case(
        "SwiGLU", "SwiGLU", gated, {"alpha": 0.5}, opset=28, formula=lambda a, b: a / (1 + np.exp(-a / 2)) * b
    )
