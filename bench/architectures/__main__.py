"""Exports the networks of `make bench-architectures` to a folder."""

import argparse
import logging
import warnings
from pathlib import Path

import torch

from tests.cases.layout import replacing

from .networks import ARCHITECTURES, IN_INT8
from .static_int8 import write_static_int8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the tracer's; Workload.write checks what they warn of
    logging.disable(logging.WARNING)
    for name in arguments.only:
        print(f"exporting {name}", flush=True)
        torch.manual_seed(0)
        with torch.no_grad(), replacing(arguments.folder / name) as case:
            ARCHITECTURES[name]().write(case)
        if name in IN_INT8:
            with replacing(arguments.folder / f"{name}-int8") as case:
                write_static_int8(arguments.folder / name, case)


main()
