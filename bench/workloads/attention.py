"""The transformer workloads."""

import torch
import transformers
from torch import Tensor, nn

from .workload import Workload


def randomized(network: nn.Module) -> nn.Module:
    """Keeps activations near 1, and leaves no bias at 0 or gain at 1 for an exporter to share or drop."""
    for name, weight in network.named_parameters():
        if weight.ndim == 1:
            nn.init.normal_(weight, 1.0 if name.endswith("weight") else 0.0, 0.1)
        else:
            nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    return network


class ImageEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.CLIPVisionConfig(attn_implementation="eager")
        self.clip = transformers.CLIPVisionModelWithProjection(config)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.clip(pixel_values=pixels).image_embeds


def clip() -> Workload:
    return Workload(
        randomized(ImageEncoder()),
        inputs=[{"pixel_values": torch.randn(1, 3, 224, 224)} for _ in range(2)],
        outputs=["image_embeds"],
        opset=17,
        free_axes={"pixel_values": {0: "batch"}},
    )


class TextEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(
            hidden_size=384,
            num_hidden_layers=6,
            num_attention_heads=12,
            intermediate_size=1536,
            attn_implementation="eager",
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        return self.bert(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state


def minilm(length: int = 128) -> Workload:
    inputs = [
        {
            "input_ids": torch.randint(30522, (1, length)),
            "attention_mask": (torch.arange(length) < unpadded).long()[None],
            "token_type_ids": torch.zeros(1, length, dtype=torch.long),
        }
        for unpadded in (length - 8, length)
    ]
    return Workload(
        randomized(TextEncoder()),
        inputs,
        outputs=["last_hidden_state"],
        opset=14,  # layer norms are spelled out, as in the published export
        free_axes={name: {0: "batch", 1: "sequence"} for name in inputs[0]},
    )


T5_LAYERS = 6
T5_SOURCE_TOKENS = 32


class DecoderStep(nn.Module):
    """One token in; its logits and the longer self-attention caches out."""

    def __init__(self) -> None:
        super().__init__()
        self.t5 = transformers.T5ForConditionalGeneration(transformers.T5Config(attn_implementation="eager"))

    def forward(self, ids: Tensor, source_mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        own, cross = transformers.DynamicCache(), transformers.DynamicCache()
        for layer in range(T5_LAYERS):
            for cache, (keys, values) in ((own, past[4 * layer :][:2]), (cross, past[4 * layer + 2 :][:2])):
                # Appending to the empty cache would leave a Concat in the export.
                cache.update(keys.detach()[:, :, :0], values.detach()[:, :, :0], layer)
                cache.layers[layer].keys, cache.layers[layer].values = keys, values
        # The cross-attention cache stands for the encoder's output, of which only the shape is read.
        source = source_mask[:, :, None].float()
        logits = self.t5(
            decoder_input_ids=ids,
            attention_mask=source_mask,
            encoder_outputs=(source,),
            past_key_values=transformers.EncoderDecoderCache(own, cross),
            use_cache=True,
        ).logits
        return logits, *(tensor for layer in own.layers for tensor in (layer.keys, layer.values))


def t5_step() -> Workload:
    def step_inputs(length: int) -> dict[str, Tensor]:
        inputs = {
            "input_ids": torch.randint(32128, (1, 1)),
            "encoder_attention_mask": torch.ones(1, T5_SOURCE_TOKENS, dtype=torch.long),
        }
        for layer in range(T5_LAYERS):
            for side, tokens in (("decoder", length), ("encoder", T5_SOURCE_TOKENS)):
                for part in ("key", "value"):
                    inputs[f"past_key_values.{layer}.{side}.{part}"] = torch.randn(1, 8, tokens, 64)
        return inputs

    network = randomized(DecoderStep())
    for name, weight in network.named_parameters():
        if name.endswith(".q.weight"):
            weight /= 8  # T5 keeps attention's scale in this weight
    inputs = [step_inputs(length) for length in (16, 17, 47)]
    caches = [name for name in inputs[0] if name.startswith("past")]
    return Workload(
        network,
        inputs,
        outputs=["logits", *(n.replace("past_key_values", "present") for n in caches if ".decoder." in n)],
        opset=14,
        free_axes={
            "input_ids": {0: "batch"},
            "encoder_attention_mask": {0: "batch", 1: "source"},
            **{name: {0: "batch", 2: "past" if ".decoder." in name else "source"} for name in caches},
        },
    )
