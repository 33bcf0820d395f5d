"""What is more than one operator: control flow, functions, and the ways in which a file holds its weights."""

from itertools import chain
from pathlib import Path

from ..checked import write_checked
from . import control_flow, loading


def write(folder: Path) -> None:
    write_checked(folder, chain(control_flow.cases(), loading.cases()))
