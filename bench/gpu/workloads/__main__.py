"""Writes one of the workloads that only the GPU benchmark has. The folder's name says which."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from bench.workloads.workload import Workload, write_float16
from tests.cases.layout import replacing
from tests.generation.families import Sizes

from . import large
from .decoders import MIXTURE_2B, QWEN3_5_0_8B, SMOLLM2_1_7B, SMOLLM2_135M, Decoder

WORKLOADS: dict[str, Callable[[], Workload | Decoder]] = {
    "whisper-encoder": large.whisper_encoder,
    "vit-518": large.vit_518,
    "vae-decoder": large.vae_decoder,
    "unet3d-96": lambda: large.unet_3d(96),
    "unet3d-16": lambda: large.unet_3d(16),
    "llama-135m": lambda: Decoder("llama", SMOLLM2_135M),
    "llama-1.7b": lambda: Decoder("llama", SMOLLM2_1_7B),
    "qwen3.5-0.8b": lambda: Decoder("qwen3.5", QWEN3_5_0_8B),
    "mixture-2b": lambda: Decoder("gpt-oss", MIXTURE_2B),
    "llama-tiny": lambda: Decoder("llama", Sizes(hidden=256), prompt_lengths=(8, 40)),
    "qwen3.5-tiny": lambda: Decoder("qwen3.5", Sizes(vocabulary=500), prompt_lengths=(12,)),
    "mixture-tiny": lambda: Decoder("gpt-oss", Sizes(vocabulary=500), prompt_lengths=(12,)),
    # Each kind of layer once, for the test of where their kernels run.
    "qwen3.5-layers": lambda: Decoder(
        "qwen3.5", replace(QWEN3_5_0_8B, layers=2, period=2), prompt_lengths=()
    ),
    "mixture-layers": lambda: Decoder("gpt-oss", replace(MIXTURE_2B, layers=2), prompt_lengths=()),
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
