"""Exports the networks of the memory benchmarks, with seeded random weights and free sizes."""

import argparse
import warnings
from pathlib import Path

import torch
from torch import nn

from bench.gpu.workloads import large
from bench.workloads import vision
from bench.workloads.attention import randomized
from bench.workloads.workload import Workload
from tests.cases.layout import replacing


def meshnet(width: int = 24) -> nn.Module:
    """Fedorov and others' dilated network for brain scans (2017), which keeps the whole size throughout."""
    layers: list[nn.Module] = []
    for index, dilation in enumerate((1, 1, 1, 2, 4, 8, 1)):
        convolution = nn.Conv3d(width if index else 1, width, 3, padding=dilation, dilation=dilation)
        layers += [convolution, nn.BatchNorm3d(width), nn.ReLU()]
    return randomized(nn.Sequential(*layers, nn.Conv3d(width, 3, 1)))


# Each with a small shape to trace it at, and how many of its last axes are free.
NETWORKS = {
    "unet": (lambda: vision.unet(188).network, (1, 1, 1, 188, 188), 2),
    "meshnet": (meshnet, (1, 1, 12, 12, 12), 3),
    "vae": (lambda: large.vae_decoder().network, (1, 4, 3, 3), 2),
    "unet3d": (lambda: large.unet_3d(16).network, (1, 1, 16, 16, 16), 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")  # the tracer's; Workload.write checks what they warn of
    for name, (make, shape, rank) in NETWORKS.items():
        print(f"exporting {name}", flush=True)
        torch.manual_seed(0)
        free = dict(
            zip(range(len(shape) - rank, len(shape)), ("depth", "height", "width")[-rank:], strict=True)
        )
        with torch.no_grad(), replacing(folder / name) as case:
            inputs = [{"input": torch.randn(shape)}]
            Workload(make(), inputs, ["output"], opset=17, free_axes={"input": free}).write(case)


main()
