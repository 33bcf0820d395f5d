"""A tiny random BERT and Stable Diffusion U-Net, after onnxruntime's optimiser and after its quantiser.

The answers are onnxruntime's. Its CPU lacks the diffusion operators, so for the optimised U-Net they are its
answers for the file that went into the optimiser.

In the quantised U-Net one rounding that goes the other way spreads, and onnxruntime's own answer moves by 1%
when its input moves by 1e-6. So the answers there are the float32 model's too, and an engine may miss them by
1.25 times as much as onnxruntime does.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from diffusers import UNet2DConditionModel
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model
from transformers import BertConfig, BertModel

import onnx

from .layout import WHOLE_MODEL, Reference, Tensors, write_case

RANDOM = np.random.default_rng(3)
WIDTH, HEADS = 32, 4


class ByPosition(torch.nn.Module):
    """Takes the named arguments in order, and gives the first result."""

    def __init__(self, network: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.network(**dict(zip(self.names, inputs, strict=True)))[0]


def export(network: torch.nn.Module, feeds: Tensors, free: dict[str, dict[int, str]], path: Path) -> Path:
    with torch.no_grad():
        for weight in network.parameters():  # so that no bias is zero, and no gain is one
            weight += torch.randn_like(weight) * 0.05
    names, inputs = list(feeds), tuple(map(torch.from_numpy, feeds.values()))
    settings = {"input_names": names, "output_names": ["y"], "dynamic_axes": free, "opset_version": 14}
    torch.onnx.export(ByPosition(network, names).eval(), inputs, path, dynamo=False, **settings)
    return path


def optimised(path: Path, kind: str, **settings: Any) -> Path:
    result = path.with_stem(f"{path.stem}-optimised")
    optimize_model(str(path), kind, **settings).save_model_to_file(str(result))
    return result


def quantised(path: Path) -> Path:
    result = path.with_stem(f"{path.stem}-quantised")
    quantization.quantize_dynamic(path, result, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    return result


def with_unsigned_weights(path: Path) -> Path:
    """The same arithmetic. Without VNNI, onnxruntime's products of signed weights saturate."""
    model, result = onnx.load(path), path.with_stem(f"{path.stem}-unsigned")
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))
    onnx.save(model, result)
    return result


def drift_allowed(path: Path, exact: Path, runs: list[Tensors]) -> str:
    peer, judge = Reference(path), Reference(exact)
    pairs = [(peer(feeds)["y"], judge(feeds)["y"]) for feeds in runs]
    return f"l2 {1.25 * max(np.linalg.norm(found - y) / np.linalg.norm(y) for found, y in pairs):.4f}"


def add(
    folder: Path,
    path: Path,
    runs: list[Tensors],
    operators: str,
    judge: Path | None = None,
    tolerance: str = WHOLE_MODEL,
) -> None:
    """The file must have the `operators`, or the tools have not done what the case is for."""
    model = onnx.load(path)
    if missing := set(operators.split()) - {node.op_type for node in model.graph.node}:
        raise RuntimeError(f"{path.name} lacks {missing}")
    reference = Reference(judge or path)
    write_case(folder / path.stem, model, [(feeds, reference(feeds)) for feeds in runs], tolerance)


def sentences(count: int, length: int) -> Tensors:
    mask = np.arange(length) < np.array([length, 3])[:count, None]
    ids, segments = (RANDOM.integers(0, high, mask.shape) for high in (99, 2))
    return {"input_ids": ids, "attention_mask": mask.astype("i8"), "token_type_ids": segments}


def write_bert(folder: Path, scratch: Path) -> None:
    sizes = {
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_hidden_layers": 2,
        "intermediate_size": 64,
    }
    network = BertModel(BertConfig(vocab_size=99, attn_implementation="eager", **sizes))
    runs = [sentences(2, 7), sentences(1, 5)]
    plain = export(
        network, runs[0], {name: {0: "batch", 1: "length"} for name in runs[0]}, scratch / "bert.onnx"
    )
    fused = optimised(plain, "bert", num_heads=HEADS, hidden_size=WIDTH)
    add(folder, fused, runs, "EmbedLayerNormalization Attention SkipLayerNormalization BiasGelu")
    small = quantised(fused)
    add(folder, small, runs, "QAttention MatMulInteger", with_unsigned_weights(small))


def latents(count: int) -> Tensors:
    sample, states = (
        RANDOM.normal(size=shape).astype("f4") for shape in [(count, 4, 8, 8), (count, 5, WIDTH)]
    )
    return {"sample": sample, "timestep": np.array([20], "f4"), "encoder_hidden_states": states}


def write_unet(folder: Path, scratch: Path) -> None:
    network = UNet2DConditionModel(
        block_out_channels=(WIDTH, 2 * WIDTH),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=WIDTH,
        attention_head_dim=HEADS,
    )
    runs = [latents(2), latents(1)]
    free = {
        "sample": {0: "batch", 2: "height", 3: "width"},
        "encoder_hidden_states": {0: "batch", 1: "length"},
    }
    plain = export(network, runs[0], free, scratch / "unet.onnx")
    fused = optimised(plain, "unet", opt_level=0)
    add(
        folder,
        fused,
        runs,
        "GroupNorm SkipGroupNorm BiasSplitGelu BiasAdd NhwcConv MultiHeadAttention",
        plain,
    )
    small = quantised(plain)
    add(folder, small, runs, "ConvInteger MatMulInteger", plain, drift_allowed(small, plain, runs))


def write(folder: Path) -> None:
    torch.manual_seed(0)
    with TemporaryDirectory() as scratch:
        write_bert(folder, Path(scratch))
        write_unet(folder, Path(scratch))
