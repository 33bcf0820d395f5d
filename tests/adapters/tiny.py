"""Adapters that PEFT trains on the tiny decoders of tests/generation, each in a folder under the one given.

A folder's expected.json has the `model`, a `prompt`, and with the adapter the last token's `logits` and the
greedy `tokens`. If it was trained, it also has the trainer's `options`, the `batches` and the `losses`.
"""

import argparse
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from tests.cases.layout import replacing
from tests.generation.families import Network, randomised, settings
from tests.generation.tiny_decoders import LEAST_LEAD, SIZES

from .peft_reference import Batch, dequantise, load_dunlins_adapter, save, train

PROMPT, STEPS, TOKENS = [5, 17, 40, 3], 8, 6
LLAMA = "tests/generation/tiny-llama-int4-cpu/model.onnx"


def batches(vocabulary: int) -> list[Batch]:
    """Two shapes, one with padding and ignored labels. The other is longer than a head is wide."""
    random = torch.Generator().manual_seed(0)
    long, short = (torch.randint(2, vocabulary, shape, generator=random) for shape in ((1, 37), (2, 9)))
    labels, mask = short.clone(), torch.ones_like(short)
    labels[:, :3], mask[1, 6:] = -100, 0
    padded = {"input_ids": short.tolist(), "attention_mask": mask.tolist(), "labels": labels.tolist()}
    return [{"input_ids": long.tolist()}, padded] * (STEPS // 2)


@torch.no_grad()
def answers(network: torch.nn.Module, model: str) -> dict[str, Any]:
    """For the first prompt whose greedy tokens all have a clear lead."""
    for last in range(2, 80):
        tokens, rows = [*PROMPT, last], []
        for _ in range(TOKENS):
            rows.append(network(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1])
            tokens.append(int(rows[-1].argmax()))
        if -torch.stack(rows).topk(2).values.diff().max() > LEAST_LEAD:
            logits = rows[0].double().round(decimals=6).tolist()
            return {"model": model, "prompt": tokens[:-TOKENS], "logits": logits, "tokens": tokens[-TOKENS:]}
    raise RuntimeError(f"every prompt leads {model} to a near tie")


def base_network(family: str, model: str) -> Network:
    network = randomised(family, SIZES[family])
    if family == "qwen3.5":  # its text model alone
        whole, network = network, transformers.Qwen3_5ForCausalLM(network.config.text_config).eval()
        network.model, network.lm_head = whole.model.language_model, whole.lm_head
    if family == "gemma3":  # the builder rounds this
        network.model.embed_tokens.embed_scale = network.model.embed_tokens.embed_scale.round(decimals=2)
    if "fp16" in model:
        for weight in network.parameters():
            weight.data = weight.data.half().float()
    dequantise(network, Path(model))
    return network


def write_trained(root: Path, family: str, variant: str, lora: dict[str, Any]) -> None:
    model = f"tests/generation/tiny-{family}-{variant}/model.onnx"
    options = {"loss": "causal-lm", "lora": lora, "optimizer": {"name": "adam", "learningRate": 0.01}}
    network = load_dunlins_adapter(base_network(family, model), Path(model), options)
    data = batches(SIZES[family].vocabulary)
    curve = {"options": options, "batches": data, "losses": train(network, data, options)}
    with replacing(root / f"{family}-{variant}") as folder:
        save(network, folder, curve | answers(network, model))


def as_phi3(llama: Network) -> Network:
    """The same function, with fused projections."""
    weights = dict(llama.state_dict())
    fusions = {"self_attn.qkv_proj": ("q", "k", "v"), "mlp.gate_up_proj": ("gate", "up")}
    for layer in range(llama.config.num_hidden_layers):
        for fused, parts in fusions.items():
            block = f"model.layers.{layer}.{fused.split('.')[0]}"
            matrices = [weights.pop(f"{block}.{part}_proj.weight") for part in parts]
            weights[f"model.layers.{layer}.{fused}.weight"] = torch.cat(matrices)
    common = settings(SIZES["llama"], tied=False)
    config = transformers.Phi3Config(**common, rms_norm_eps=llama.config.rms_norm_eps, pad_token_id=0)
    network = transformers.Phi3ForCausalLM(config)
    network.load_state_dict(weights)
    return network.eval()


def write_fused(root: Path) -> None:
    """Random factors, rank-stabilised, and saved as bfloat16."""
    targets = ["qkv_proj", "gate_up_proj"]
    config = peft.LoraConfig(
        r=3, lora_alpha=1.5, target_modules=targets, use_rslora=True, init_lora_weights=False
    )
    network = peft.get_peft_model(as_phi3(base_network("llama", LLAMA)), config).eval()
    factors = [weight for weight in network.parameters() if weight.requires_grad]
    for weight in factors:
        weight.data = weight.data.bfloat16().float()
    expected = answers(network, LLAMA)
    with replacing(root / "phi3-on-llama") as folder:
        save(network.bfloat16(), folder, expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--families", action="store_true", help="write those that are not committed")
    given = parser.parse_args()
    if given.families:
        for family in ("llama", "qwen3", "gemma3", "lfm2", "qwen3.5"):
            write_trained(given.root, family, "int4-cpu", {"rank": 4, "alpha": 8})
        return
    write_trained(given.root, "llama", "int4-cpu", {"rank": 2, "alpha": 3.5, "targets": ["*_proj"]})
    write_trained(
        given.root, "llama", "fp16-webgpu", {"rank": 2, "targets": ["q_proj", "v_proj", "down_proj"]}
    )
    write_fused(given.root)


if __name__ == "__main__":
    main()
