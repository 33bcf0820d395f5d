"""Operators with seeded random shapes, attributes and types. The answers are onnxruntime's."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ..graph import Case, assemble, onnx_type, trace
from ..layout import Reference, write_case
from . import arithmetic, layers, movement, specialised
from .draw import Draw

Drawer = Callable[[Draw, str], None]
DRAWERS: dict[str, Drawer] = {
    operator: drawer
    for module in (arithmetic, layers, movement, specialised)
    for drawer, operators in module.OPERATORS.items()
    for operator in operators.split()
}
ATTEMPTS = 60


def answered(name: str, operator: str) -> Case:
    """Draws again while onnxruntime refuses, as it does many types."""
    for attempt in range(ATTEMPTS):
        graphs = trace(
            f"{name}/{attempt}", lambda g: DRAWERS[operator](Draw(g), operator), feed_weights=False
        )
        case = assemble(name, graphs)
        try:
            reference = Reference(case.model)
            case.data_sets = [(inputs, reference(inputs)) for inputs, _ in case.data_sets]
        except Exception as error:  # its errors share no narrower class
            refusal = error
            continue
        for port in case.model.graph.output:
            port.type.tensor_type.elem_type = onnx_type(case.data_sets[0][1][port.name].dtype)
        return case
    raise RuntimeError(f"onnxruntime refused every draw of {name}") from refusal


def cases(rounds: range) -> Iterator[Case]:
    """The operators with many attributes get more draws a round."""
    for operator in DRAWERS:
        draws = 4 if DRAWERS[operator] in layers.OPERATORS | specialised.OPERATORS else 1
        for number in range(rounds.start * draws, rounds.stop * draws):
            yield answered(f"{operator}-{number}", operator)


def write(folder: Path, rounds: range) -> None:
    for case in cases(rounds):
        write_case(folder / case.name, case.model, case.data_sets, case.tolerance)


def write_sample(folder: Path) -> None:
    write(folder, range(3))


def write_rest(folder: Path) -> None:
    write(folder, range(3, 33))
