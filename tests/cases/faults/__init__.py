"""The places where engines tend to give wrong answers, and the forms of old files."""

from itertools import chain
from pathlib import Path

from ..checked import write_checked
from . import (
    attention,
    chance,
    exporters,
    fusion,
    halves,
    hidden_keys,
    indexing,
    language,
    numerics,
    old_files,
    projections,
    quantised,
    rare_forms,
    shapes,
    signals,
    updates,
    windows,
    winograd,
)


def write(folder: Path) -> None:
    modules = (
        attention,
        chance,
        exporters,
        fusion,
        halves,
        hidden_keys,
        indexing,
        language,
        numerics,
        old_files,
        projections,
        quantised,
        rare_forms,
        shapes,
        signals,
        updates,
        windows,
        winograd,
    )
    write_checked(folder, chain.from_iterable(module.case for module in modules))
