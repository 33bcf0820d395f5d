"""Llamas with random weights, as onnxruntime-genai's model builder writes them.

As a command it writes one, of any size:
    python -m tests.generation.builder FOLDER --layers 1 --heads 32 --hidden 512 --vocabulary 152000
"""

import argparse
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import tokenizers
import torch
import transformers
from transformers.initialization import no_init_weights

from tests.cases.layout import replacing


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    hidden: int = 128
    heads: int = 4
    kv_heads: int = 2
    intermediate: int = 256
    vocabulary: int = 512
    max_length: int = 8192


def unfilled_llama(sizes: Sizes, tied: bool) -> transformers.LlamaForCausalLM:
    if sizes.vocabulary in (sizes.hidden, sizes.intermediate):
        raise ValueError("the builder would take an inner layer of the vocabulary's size for the head")
    config = transformers.LlamaConfig(
        num_hidden_layers=sizes.layers,
        hidden_size=sizes.hidden,
        num_attention_heads=sizes.heads,
        num_key_value_heads=sizes.kv_heads,
        intermediate_size=sizes.intermediate,
        vocab_size=sizes.vocabulary,
        max_position_embeddings=sizes.max_length,
        tie_word_embeddings=tied,
        bos_token_id=0,
        eos_token_id=1,
    )
    with no_init_weights():
        network = transformers.LlamaForCausalLM(config)
    network.tie_weights()
    return network.eval()


def random_llama(sizes: Sizes, tied: bool = False) -> transformers.LlamaForCausalLM:
    """Activations stay near 1. With the default weights one token repeats, whatever the cache holds."""
    network = unfilled_llama(sizes, tied)
    torch.manual_seed(0)
    for weight in network.parameters():
        mean, deviation = (1, 0.1) if weight.ndim == 1 else (0, weight.shape[1] ** -0.5)
        torch.nn.init.normal_(weight, mean, deviation)
    return network


def build(
    network: transformers.PreTrainedModel,
    folder: Path,
    precision: str = "int4",
    provider: str = "webgpu",
    prune_lm_head: bool = False,
) -> None:
    """Leaves model.onnx, model.onnx.data and genai_config.json in `folder`, as the builder wrote them."""
    script = distribution("onnxruntime-genai").locate_file("onnxruntime_genai/models/builder.py")
    with TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        network.save_pretrained(source)
        # The builder insists on a tokenizer, and only copies it.
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<s>": 0, "</s>": 1}, "<s>"))
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(source)
        places = ["-i", source, "-o", built, "-c", Path(scratch, "cache")]
        options = ["--extra_options", "hf_token=false", *(["prune_lm_head=true"] if prune_lm_head else [])]
        command = [sys.executable, script, *places, "-p", precision, "-e", provider, *options]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if result.returncode:
            raise RuntimeError(f"the builder failed:\n{result.stderr}")
        for name in ("model.onnx", "model.onnx.data", "genai_config.json"):
            shutil.move(built / name, folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    for name, default in asdict(Sizes()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    parser.add_argument("--precision", default="int4", choices=["int4", "fp16", "fp32"])
    parser.add_argument("--provider", default="webgpu", choices=["webgpu", "cpu"])
    parser.add_argument("--prune-lm-head", action="store_true", help="give the last token's logits alone")
    parser.add_argument("--tied", action="store_true", help="share the embeddings with the last product")
    given = parser.parse_args()
    sizes = Sizes(**{name: getattr(given, name) for name in asdict(Sizes())})
    with replacing(given.folder) as partial:
        build(random_llama(sizes, given.tied), partial, given.precision, given.provider, given.prune_lm_head)


if __name__ == "__main__":
    main()
