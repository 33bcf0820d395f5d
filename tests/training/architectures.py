"""Well-known architectures at toy sizes, fresh from their libraries where one has them."""

import timm
import torch
import transformers
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock
from torchvision.ops import SqueezeExcitation

WIDTHS = dict(vocab_size=11, hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16)


class Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens, attention_mask=torch.ones_like(tokens)).logits


def bert() -> nn.Module:
    config = transformers.BertConfig(**WIDTHS, max_position_embeddings=8, num_labels=11, pad_token_id=None)
    return Logits(transformers.BertForTokenClassification(config))


def gpt2() -> nn.Module:
    sizes = dict(vocab_size=11, n_embd=8, n_layer=2, n_head=2, n_positions=8)
    return Logits(transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, use_cache=False)))


def llama() -> nn.Module:
    config = transformers.LlamaConfig(**WIDTHS, num_key_value_heads=1, use_cache=False)
    return Logits(transformers.LlamaForCausalLM(config))


def vit() -> nn.Module:
    sizes = dict(img_size=8, patch_size=4, in_chans=2, embed_dim=8, depth=2, num_heads=2, mlp_ratio=2)
    return timm.models.VisionTransformer(**sizes, num_classes=3, init_values=0.1)


def convnext() -> nn.Module:
    sizes = dict(depths=(1, 2, 1, 1), dims=(4, 4, 6, 6), patch_size=1, kernel_sizes=3)
    return timm.models.ConvNeXt(in_chans=2, num_classes=3, **sizes)


def mixer() -> nn.Module:
    return timm.models.MlpMixer(3, img_size=8, in_chans=2, patch_size=4, num_blocks=2, embed_dim=8)


def resnet_groups() -> nn.Module:
    """With group norms, as for small batches."""
    blocks = [BasicBlock(4, 4, norm_layer=lambda width: nn.GroupNorm(2, width)) for _ in range(2)]
    return nn.Sequential(nn.Conv2d(2, 4, 3), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))


def mobile() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(2, 6, 1),
        nn.Hardswish(),
        nn.Conv2d(6, 6, 3, 2, groups=6),
        nn.PReLU(),
        SqueezeExcitation(6, 2),
        nn.Conv2d(6, 2, 1),
        nn.PReLU(2),
    )


def autoencoder() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(2, 4, 4, 2, 1),
        nn.ELU(),
        nn.Flatten(),
        nn.Linear(64, 5),
        nn.Linear(5, 64),
        nn.Unflatten(1, (4, 4, 4)),
        nn.ConvTranspose2d(4, 2, 4, 2, 1),
        nn.Sigmoid(),
    )


def perceptron() -> nn.Module:
    """With the zero biases that many recipes start from."""
    network = nn.Sequential(nn.Linear(8, 6), nn.GELU(), nn.Linear(6, 6), nn.GELU(), nn.Linear(6, 3))
    for layer in network[::2]:
        nn.init.zeros_(layer.bias)
    return network


def temporal() -> nn.Module:
    layers = [nn.Conv1d(2, 2, 3, padding=d, dilation=d, padding_mode="reflect") for d in (1, 2)]
    return nn.Sequential(layers[0], nn.Mish(), layers[1], nn.LayerNorm(8), nn.GLU(1))


class Encoder(nn.Module):
    """PyTorch's own transformer, whose layers start as copies of one, with sinusoidal positions."""

    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        angles = torch.outer(torch.arange(6.0), 1e4 ** -(torch.arange(4) / 4))
        self.pe = nn.Buffer(torch.stack([angles.sin(), angles.cos()], -1).flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x + self.pe)


class GraphNetwork(nn.Module):
    """Graph convolutions on a ring of six nodes."""

    def __init__(self) -> None:
        super().__init__()
        self.adjacency = nn.Buffer(sum(torch.eye(6).roll(shift, 0) for shift in (-1, 0, 1)) / 3)
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.adjacency @ self.first(self.adjacency @ x).tanh())


class Decoder(nn.Module):
    """Learned queries attend to the input, as in DETR."""

    def __init__(self) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(1, 4, 8))
        self.layer = nn.TransformerDecoderLayer(8, 2, 16, 0, "gelu", batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(self.queries + x.mean(1, keepdim=True), x)


def resnet() -> nn.Module:
    return nn.Sequential(nn.Conv2d(2, 4, 3), BasicBlock(4, 4), BasicBlock(4, 4), nn.Conv2d(4, 2, 1))
