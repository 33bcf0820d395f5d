"""Writes the suite of cases that the folder's name asks for."""

import argparse
from importlib import import_module
from pathlib import Path

from .layout import replacing

# Imported on demand: only the trained models need PyTorch.
SUITES = {
    "onnx": ("backend", "write_plain"),
    "storage": ("backend", "write_storage"),
    "storage-ports": ("backend", "write_storage_ports"),
    "values": ("backend", "write_values"),
    "classical": ("classical", "write"),
    "pipelines": ("pipelines", "write"),
    "tiny-pipelines": ("pipelines", "write_tiny"),
    "optimised": ("optimised", "write"),
    "faults": ("faults", "write"),
    "graphs": ("graphs", "write"),
    "large": ("large", "write"),
    "differential": ("differential", "write_sample"),
    "contrib": ("differential", "write_contrib"),
    "differential-more": ("differential", "write_rest"),
    "trained": ("trained", "write"),
    "quantised": ("quantised", "write"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"ends in one of: {', '.join(SUITES)}")
    folder = parser.parse_args().folder
    if folder.name not in SUITES:
        parser.error(f"there is no suite called {folder.name}")
    module, function = SUITES[folder.name]
    with replacing(folder) as partial:
        getattr(import_module(f".{module}", __package__), function)(partial)
        print(f"{folder}: {len(list(partial.iterdir()))} cases")


main()
