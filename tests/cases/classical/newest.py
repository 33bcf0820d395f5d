"""What opsets 28 and 29 changed. onnxruntime has no kernels for them yet, so the answers are NumPy's."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..layout import Array
from .case import Case, reals


def space_to_depth(x: Array) -> Array:
    return x.reshape(2, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(2, 12, 2, 3)


def floored_remainder(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.mod(a, b)


def opset_29() -> Iterator[Case]:
    def case(name: str, run: list[Array], formula: Callable[..., Array], **attributes: Any) -> Case:
        return Case(name, name.partition("-")[0], [run], attributes, opset=29, formula=formula)

    def geglu(a: Array, b: Array) -> Array:
        return a * (1 + np.tanh((2 / math.pi) ** 0.5 * (a + 0.044715 * a**3))) / 2 * b

    x, b = reals(2, 3, 4), reals(3, 5)
    yield case("Log1p", [abs(x)], np.log1p)
    yield case("Expm1", [x], np.expm1)
    yield case("GeGLU", [x, x[::-1]], geglu, approximate="tanh")
    yield case("Gemm", [x, b, b[0]], lambda a, b, c: a.swapaxes(1, 2) @ b + c, transA=1)
    yield case("Gemm-vector", [reals(3), b], np.matmul, transA=1)
    yield case("HammingWindow", [np.array(9)], lambda size: np.hamming(size).astype("f4"), periodic=0)
    yield case(
        "MeanVarianceNormalization",
        [x],
        lambda x: (x - x.mean()) / (x.std() + 1),
        axes=[0, 1, 2],
        epsilon=1.0,
    )


def cases() -> Iterator[Case]:
    yield from opset_29()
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
