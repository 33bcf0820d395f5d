"""The places where engines tend to give wrong answers, and the forms of old files."""

from itertools import chain
from pathlib import Path

from ..checked import write_checked
from . import fusion, indexing, numerics, old_files, quantised, shapes, windows


def write(folder: Path) -> None:
    modules = (fusion, indexing, numerics, old_files, quantised, shapes, windows)
    write_checked(folder, chain.from_iterable(module.case for module in modules))
