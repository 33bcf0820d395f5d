"""Cases whose answers come from NumPy. onnxruntime must agree wherever it can run the model."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .graph import Case, assemble, trace
from .layout import Array, Reference, default_tolerance, write_case

CaseFunction = Callable[..., None]


class Collection:
    """A decorator that collects case functions. Each keyword names a variant and gives its arguments."""

    def __init__(self) -> None:
        self.functions: dict[str, CaseFunction] = {}

    def __call__(self, **variants: dict[str, Any]) -> Callable[[CaseFunction], CaseFunction]:
        def collect(function: CaseFunction) -> CaseFunction:
            for variant, arguments in (variants or {"": {}}).items():
                name = f"{function.__name__}_{variant}".rstrip("_")
                self.functions[name] = partial(function, **arguments)
            return function

        return collect

    def __iter__(self) -> Iterator[Case]:
        for name, function in self.functions.items():
            with np.errstate(all="ignore"):  # overflow is the point of some cases
                stored = trace(name, function, feed_weights=False)
                fed = trace(name, function, feed_weights=True) if stored[0].has_weights else None
            yield assemble(name, stored)
            if fed:
                yield assemble(f"{name}-fed", fed)


def agree(actual: Array, expected: Array, tolerance: str) -> bool:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    relative, absolute = map(float, tolerance.split()[1:])
    return np.allclose(actual.astype(float), expected.astype(float), relative, absolute, equal_nan=True)


def peer_agrees(case: Case, folder: Path) -> bool | None:
    """None where onnxruntime refuses the model."""
    try:
        reference = Reference(folder / "model.onnx")
        answers = [reference(inputs) for inputs, _ in case.data_sets]
    except Exception:  # its errors share no narrower class
        return None
    tolerance = case.tolerance or default_tolerance(case.model)
    return all(
        agree(answer[name], expected, tolerance)
        for answer, (_, outputs) in zip(answers, case.data_sets, strict=True)
        for name, expected in outputs.items()
    )


def write_checked(folder: Path, cases: Iterable[Case]) -> None:
    verdicts = {}
    for case in cases:
        write_case(folder / case.name, case.model, case.data_sets, case.tolerance)
        for name, content in case.files.items():
            (folder / case.name / name).write_bytes(content)
        verdicts[case.name] = None if case.peer_fault else peer_agrees(case, folder / case.name)
    if disputed := [name for name, verdict in verdicts.items() if verdict is False]:
        raise RuntimeError(f"NumPy and onnxruntime disagree on {', '.join(disputed)}")
    print(f"onnxruntime confirms {sum(map(bool, verdicts.values()))} of {len(verdicts)} cases")
