"""Writes one of the workloads that only the GPU benchmark has. The folder's name says which."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from bench.workloads.workload import Workload, write_float16
from tests.cases.layout import replacing
from tests.generation.families import Sizes

from . import large
from .decoders import SMOLLM2_1_7B, SMOLLM2_135M, Decoder

WORKLOADS: dict[str, Callable[[], Workload | Decoder]] = {
    "whisper-encoder": large.whisper_encoder,
    "vit-518": large.vit_518,
    "vae-decoder": large.vae_decoder,
    "unet3d-96": lambda: large.unet_3d(96),
    "unet3d-16": lambda: large.unet_3d(16),
    "llama-135m": lambda: Decoder(SMOLLM2_135M),
    "llama-1.7b": lambda: Decoder(SMOLLM2_1_7B),
    "llama-tiny": lambda: Decoder(Sizes(hidden=256), prompt_lengths=(8, 40)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"ends in one of: {', '.join(WORKLOADS)}")
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")  # the tracer's; Workload.write checks what they warn of
    print(f"exporting {folder.name}", flush=True)
    torch.manual_seed(0)
    with torch.no_grad(), replacing(folder) as partial:
        workload = WORKLOADS[folder.name]()
        workload.write(partial)
    if isinstance(workload, Workload):
        with replacing(folder.with_name(f"{folder.name}-fp16")) as partial:
            write_float16(folder, partial)


main()
