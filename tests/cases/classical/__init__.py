"""Single operators: ai.onnx.ml, text, onnxruntime's rarer ones, and what the newest opsets changed."""

from pathlib import Path

from ..layout import write_case
from . import contrib, models, newest, text


def write(folder: Path) -> None:
    for module in (models, text, contrib, newest):
        for case in module.cases():
            write_case(folder / case.name, *case.build())
