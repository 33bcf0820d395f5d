"""The families of language models that onnxruntime-genai's builder writes, as networks of transformers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from transformers.initialization import no_init_weights

Network = transformers.PreTrainedModel


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    hidden: int = 128
    heads: int = 4
    kv_heads: int = 2
    intermediate: int = 256
    vocabulary: int = 512
    max_length: int = 8192
    head_size: int = 0  # by default, the heads share the hidden size
    window: int = 8  # of the sliding layers
    period: int = 2  # in a hybrid, the last layer of so many has full attention
    linear_key_heads: int = 2
    linear_value_heads: int = 4
    linear_head_size: int = 16
    experts: int = 4
    chosen_experts: int = 2


def settings(sizes: Sizes, tied: bool) -> dict[str, Any]:
    """What every family's configuration takes."""
    if sizes.vocabulary in (sizes.hidden, 3 * sizes.hidden, sizes.intermediate):
        raise ValueError("the builder would take an inner layer of the vocabulary's size for the head")
    return {
        "num_hidden_layers": sizes.layers,
        "hidden_size": sizes.hidden,
        "num_attention_heads": sizes.heads,
        "num_key_value_heads": sizes.kv_heads,
        "head_dim": sizes.head_size or sizes.hidden // sizes.heads,
        "intermediate_size": sizes.intermediate,
        "vocab_size": sizes.vocabulary,
        "max_position_embeddings": sizes.max_length,
        "tie_word_embeddings": tied,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }


def layer_types(sizes: Sizes, other: str) -> list[str]:
    return [other if (layer + 1) % sizes.period else "full_attention" for layer in range(sizes.layers)]


def llama(sizes: Sizes, tied: bool) -> Network:
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings(sizes, tied)))


def qwen3(sizes: Sizes, tied: bool) -> Network:
    return transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**settings(sizes, tied)))


def gemma3(sizes: Sizes, tied: bool) -> Network:
    common, types = settings(sizes, tied), layer_types(sizes, "sliding_attention")
    config = transformers.Gemma3TextConfig(
        **common, layer_types=types, sliding_window=sizes.window, query_pre_attn_scalar=common["head_dim"]
    )
    network = transformers.Gemma3ForCausalLM(config)
    # The builder reads these as transformers 4 wrote them.
    full, local = (config.rope_parameters[kind] for kind in ("full_attention", "sliding_attention"))
    config.rope_parameters |= {**full, "rope_local_base_freq": local["rope_theta"]}
    return network


def lfm2(sizes: Sizes, tied: bool) -> Network:
    config = transformers.Lfm2Config(
        **settings(sizes, tied), layer_types=layer_types(sizes, "conv"), block_auto_adjust_ff_dim=False
    )
    return transformers.Lfm2ForCausalLM(config)


def qwen3_5(sizes: Sizes, tied: bool) -> Network:
    """The builder takes only the checkpoint with a vision tower, and leaves that out."""
    common = settings(sizes, tied)
    frequencies = common["head_dim"] // 8  # a quarter of each head is rotated
    sections = [(frequencies + 2 - stream) // 3 for stream in range(3)]
    text = transformers.Qwen3_5TextConfig(
        **common,
        layer_types=layer_types(sizes, "linear_attention"),
        linear_num_key_heads=sizes.linear_key_heads,
        linear_num_value_heads=sizes.linear_value_heads,
        linear_key_head_dim=sizes.linear_head_size,
        linear_value_head_dim=sizes.linear_head_size,
        rope_parameters={"rope_type": "default", "rope_theta": 1e4, "mrope_section": sections},
    )
    vision = transformers.Qwen3_5VisionConfig(
        depth=0, hidden_size=8, num_heads=1, out_hidden_size=8, num_position_embeddings=4
    )
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision, tie_word_embeddings=tied)
    return transformers.Qwen3_5ForConditionalGeneration(config)


def gpt_oss(sizes: Sizes, tied: bool) -> Network:
    config = transformers.GptOssConfig(
        **settings(sizes, tied),
        layer_types=layer_types(sizes, "sliding_attention"),
        sliding_window=sizes.window,
        num_local_experts=sizes.experts,
        num_experts_per_tok=sizes.chosen_experts,
    )
    return transformers.GptOssForCausalLM(config)


FAMILIES: dict[str, Callable[[Sizes, bool], Network]] = {
    "llama": llama,
    "qwen3": qwen3,
    "gemma3": gemma3,
    "lfm2": lfm2,
    "qwen3.5": qwen3_5,
    "gpt-oss": gpt_oss,
}


def unfilled(family: str, sizes: Sizes, tied: bool = False) -> Network:
    with no_init_weights():
        network = FAMILIES[family](sizes, tied)
    network.tie_weights()
    return network.eval()


def distribution(network: Network, name: str, weight: torch.Tensor) -> tuple[float, float]:
    """A mean and a deviation that keep activations near 1."""
    if name.endswith("A_log"):
        return -2, 1  # so that some heads remember the whole prompt
    if name.endswith(("bias", "sinks")):
        return 0, 1 if name.endswith("sinks") else 0.2
    if weight.ndim == 1:
        adds_one = network.config.model_type.startswith(("gemma", "qwen3_5")) and "linear_attn" not in name
        return 0 if adds_one else 1, 0.1
    return 0, weight.shape[1 if "experts" in name else -1] ** -0.5


def randomised(family: str, sizes: Sizes, tied: bool = False) -> Network:
    """With the default weights one token repeats, whatever the cache holds."""
    network = unfilled(family, sizes, tied)
    torch.manual_seed(0)
    for name, weight in network.named_parameters():
        torch.nn.init.normal_(weight, *distribution(network, name, weight))
    return network
