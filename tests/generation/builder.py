"""Language models with random weights, as onnxruntime-genai's model builder writes them.

As a command it writes one, of any family and size:
    python -m tests.generation.builder FOLDER --family llama --layers 1 --heads 32 --hidden 512
"""

import argparse
import io
import runpy
import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

from tests.cases.layout import replacing

from .families import FAMILIES, Network, Sizes, randomised

FP4_MAGNITUDES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
MXFP4_BLOCK = 32


def as_mxfp4(experts: torch.Tensor) -> dict[str, torch.Tensor]:
    """The `blocks` and `scales` that gpt-oss's checkpoints hold for weights of [experts, inputs, outputs]."""
    blocks = experts.detach().transpose(1, 2).unflatten(2, (-1, MXFP4_BLOCK))
    exponents = (blocks.abs().amax(-1, keepdim=True) / FP4_MAGNITUDES[-1]).log2().ceil()
    halfway = (FP4_MAGNITUDES[1:] + FP4_MAGNITUDES[:-1]) / 2
    magnitudes = torch.bucketize((blocks.abs() / 2**exponents).contiguous(), halfway, out_int32=True)
    codes = magnitudes.byte() | (blocks < 0).byte() << 3
    return {"blocks": codes[..., 0::2] | codes[..., 1::2] << 4, "scales": (exponents[..., 0] + 127).byte()}


def save_checkpoint(network: Network, folder: Path) -> None:
    network.save_pretrained(folder, max_shard_size="100GB")
    if network.config.model_type == "gpt_oss":  # the builder reads the experts only in their published form
        weights = dict(network.named_parameters())
        for name in [name for name in weights if name.endswith("_proj")]:
            weights |= {
                f"{name}_{part}": value.contiguous() for part, value in as_mxfp4(weights[name]).items()
            }
        save_file(weights, folder / "model.safetensors")
    # The builder insists on a tokenizer, and only copies it.
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<s>": 0, "</s>": 1}, "<s>"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def run_builder(*arguments: str | Path) -> None:
    """In this process, since importing PyTorch takes longer than building a tiny model."""
    script = Path(str(distribution("onnxruntime-genai").locate_file("onnxruntime_genai/models/builder.py")))
    command, search_path = [str(word) for word in (script, *arguments)], [str(script.parent), *sys.path]
    with patch.multiple(sys, argv=command, path=search_path), redirect_stdout(io.StringIO()):
        runpy.run_path(str(script), run_name="__main__")


def build(
    network: Network,
    folder: Path,
    precision: str = "int4",
    provider: str = "webgpu",
    prune_lm_head: bool = False,
) -> None:
    """Leaves model.onnx, model.onnx.data and genai_config.json in `folder`, as the builder wrote them."""
    with TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        save_checkpoint(network, source)
        places = ["-i", source, "-o", built, "-c", Path(scratch, "cache")]
        options = ["--extra_options", "hf_token=false", *(["prune_lm_head=true"] if prune_lm_head else [])]
        run_builder(*places, "-p", precision, "-e", provider, *options)
        for name in ("model.onnx", "model.onnx.data", "genai_config.json"):
            shutil.move(built / name, folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--family", default="llama", choices=FAMILIES)
    for name, default in asdict(Sizes()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    parser.add_argument("--precision", default="int4", choices=["int4", "fp16", "fp32"])
    parser.add_argument("--provider", default="webgpu", choices=["webgpu", "cpu"])
    parser.add_argument("--prune-lm-head", action="store_true", help="give the last token's logits alone")
    parser.add_argument("--tied", action="store_true", help="share the embeddings with the last product")
    given = parser.parse_args()
    sizes = Sizes(**{name: getattr(given, name) for name in asdict(Sizes())})
    network = randomised(given.family, sizes, given.tied)
    with replacing(given.folder) as partial:
        build(network, partial, given.precision, given.provider, given.prune_lm_head)


if __name__ == "__main__":
    main()
