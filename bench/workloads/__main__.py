"""Exports the benchmark's networks, with seeded random weights, as one case each."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from tests.cases.layout import replacing

from . import attention, vision
from .workload import Workload

WORKLOADS: dict[str, Callable[[], Workload]] = {
    "mobilenet-v1": vision.mobilenet_v1,
    "mobilenet-v2": vision.mobilenet_v2,
    "resnet-50": vision.resnet_50,
    "unet-300": lambda: vision.unet(300),
    "unet-556": lambda: vision.unet(556),
    "minilm": attention.minilm,
    "clip": attention.clip,
    "t5-step": attention.t5_step,
    "efficientnet-b0": lambda: vision.untuned("efficientnet_b0", (211, 237)),
    "densenet-121": lambda: vision.untuned("densenet121", (197, 181)),
    "convnext-tiny": lambda: vision.untuned("convnext_tiny", (193, 227)),
    "minilm-37": lambda: attention.minilm(37),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the tracer's; Workload.write checks what they warn of
    for name in arguments.only:
        print(f"exporting {name}", flush=True)
        torch.manual_seed(0)
        with torch.no_grad(), replacing(arguments.folder / name) as case:
            WORKLOADS[name]().write(case)


main()
