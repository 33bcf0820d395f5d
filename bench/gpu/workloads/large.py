"""The networks that keep a GPU busy."""

import torch
import transformers
from torch import Tensor, nn

from bench.workloads.attention import randomized
from bench.workloads.workload import Workload


class HiddenStates(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x).last_hidden_state


def workload(network: nn.Module, shape: tuple[int, ...]) -> Workload:
    inputs = [{"input": torch.randn(shape)} for _ in range(2)]
    return Workload(randomized(network), inputs, outputs=["output"], opset=17)


def whisper_encoder() -> Workload:
    """Whisper-base's, on 30 seconds of sound."""
    config = transformers.WhisperConfig(
        d_model=512,
        encoder_layers=6,
        encoder_attention_heads=8,
        encoder_ffn_dim=2048,
        attn_implementation="eager",
    )
    encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    return workload(HiddenStates(encoder), (1, 80, 3000))


def vit_518() -> Workload:
    """ViT-B/14, on 1,370 tokens."""
    config = transformers.ViTConfig(image_size=518, patch_size=14, attn_implementation="eager")
    encoder = transformers.ViTModel(config, add_pooling_layer=False)
    return workload(HiddenStates(encoder), (1, 3, 518, 518))


def normalized_convolution(inputs: int, outputs: int) -> nn.Module:
    norm = nn.GroupNorm(32, inputs, eps=1e-6)
    return nn.Sequential(norm, nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = normalized_convolution(inputs, outputs)
        self.second = normalized_convolution(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.second(self.first(x))


def vae_decoder() -> Workload:
    """Stable Diffusion's, without its one attention block, from [1,4,64,64] to [1,3,512,512]."""
    layers = [nn.Conv2d(4, 4, 1), nn.Conv2d(4, 512, 3, padding=1), Residual(512, 512), Residual(512, 512)]
    for level, (inputs, width) in enumerate(((512, 512), (512, 512), (512, 256), (256, 128))):
        if level:
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(inputs, inputs, 3, padding=1)]
        layers += [Residual(inputs, width), Residual(width, width), Residual(width, width)]
    return workload(nn.Sequential(*layers, normalized_convolution(128, 3)), (1, 4, 64, 64))


def volume_block(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        convolution = nn.Conv3d(channels, outputs, 3, padding=1)
        layers += [convolution, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class UNet3d(nn.Module):
    """Four levels, of 16 to 128 channels."""

    def __init__(self) -> None:
        super().__init__()
        widths = (64, 32, 16)
        self.down = nn.ModuleList([volume_block(1, 16), volume_block(16, 32), volume_block(32, 64)])
        self.bottom = volume_block(64, 128)
        self.enlarge = nn.ModuleList(nn.ConvTranspose3d(2 * c, c, 2, stride=2) for c in widths)
        self.up = nn.ModuleList(volume_block(2 * c, c) for c in widths)
        self.head = nn.Conv3d(16, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool3d(skips[-1], 2)
        x = self.bottom(x)
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x = up(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


def unet_3d(size: int) -> Workload:
    return workload(UNet3d(), (1, 1, size, size, size))
