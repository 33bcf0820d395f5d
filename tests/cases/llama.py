"""A Llama decoder with 4-bit weights, written with the operators and names of the published ONNX exports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import onnx
from onnx import helper, numpy_helper

BLOCK = 32

# Gives a float32 weight from its name in a Hugging Face checkpoint, and its shape.
Weights = Callable[[str, tuple[int, ...]], NDArray[Any]]


@dataclass
class Config:
    """The defaults are SmolLM2-135M's."""

    vocabulary: int = 49152
    width: int = 576
    inner_width: int = 1536
    layers: int = 30
    heads: int = 9
    cache_heads: int = 3
    positions: int = 8192
    theta: float = 1e5

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    def caches(self) -> list[str]:
        return [f"{layer}.{part}" for layer in range(self.layers) for part in ("key", "value")]


def random_weights(seed: int) -> Weights:
    """They keep activations near 1."""
    random = np.random.default_rng(seed)

    def draw(_: str, shape: tuple[int, ...]) -> NDArray[Any]:
        noise = random.standard_normal(shape, np.float32)
        return 1 + noise / 10 if len(shape) == 1 else noise * shape[1] ** -0.5

    return draw


def quantised(weight: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The codes and scales. Each block's largest value becomes -8 steps, as in onnxruntime's quantiser."""
    blocks = weight.reshape(len(weight), -1, BLOCK)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(2, keepdims=True), 2) / -8
    codes = (np.rint(blocks / np.where(scales, scales, 1)) + 8).clip(0, 15).astype(np.uint8)
    return codes[..., 0::2] | codes[..., 1::2] << 4, scales.ravel()


class Builder:
    def __init__(self, config: Config, weights: Weights, dtype: DTypeLike) -> None:
        self.config, self.weights, self.dtype = config, weights, dtype
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def constant(self, values: Any) -> str:
        array = np.asarray(values)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.initializers.append(numpy_helper.from_array(array, f"weight{len(self.initializers)}"))
        return self.initializers[-1].name

    def node(self, operator: str, *inputs: str, others: tuple[str, ...] = (), **attributes: Any) -> str:
        """Gives the name of the first output. `others` names the rest."""
        domain, _, operator = operator.rpartition(".")
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, inputs, [name, *others], name, domain=domain, **attributes)
        )
        return name

    def product(self, x: str, weight: NDArray[Any]) -> str:
        columns, depth = weight.shape
        operands = map(self.constant, quantised(weight))
        return self.node(
            "com.microsoft.MatMulNBits", x, *operands, K=depth, N=columns, bits=4, block_size=BLOCK
        )

    def linear(self, x: str, name: str, columns: int, depth: int) -> str:
        return self.product(x, self.weights(f"{name}_proj.weight", (columns, depth)))

    def norm(self, stream: str, update: str | None, name: str) -> tuple[str, str]:
        """The stream with the update added, and its norm."""
        gain = self.constant(self.weights(f"{name}.weight", (self.config.width,)))
        if update is None:
            return stream, self.node("SimplifiedLayerNormalization", stream, gain, epsilon=1e-5)
        operator = "com.microsoft.SkipSimplifiedLayerNormalization"
        return name, self.node(operator, stream, update, gain, others=("", "", name), epsilon=1e-5)

    def attention(self, x: str, layer: int, rotation: list[str], lengths: list[str]) -> str:
        c, name = self.config, f"model.layers.{layer}.self_attn"
        counts = {"q": c.heads, "k": c.cache_heads, "v": c.cache_heads}
        q, k, v = (self.linear(x, f"{name}.{part}", n * c.head_size, c.width) for part, n in counts.items())
        y = self.node(
            "com.microsoft.GroupQueryAttention",
            *(self.node("com.microsoft.RotaryEmbedding", part, "position_ids", *rotation) for part in (q, k)),
            v,
            f"past_key_values.{layer}.key",
            f"past_key_values.{layer}.value",
            *lengths,
            others=(f"present.{layer}.key", f"present.{layer}.value"),
            num_heads=c.heads,
            kv_num_heads=c.cache_heads,
        )
        return self.linear(y, f"{name}.o", c.width, c.width)

    def feed_forward(self, x: str, layer: int) -> str:
        c, name = self.config, f"model.layers.{layer}.mlp"
        gate, up = (self.linear(x, f"{name}.{part}", c.inner_width, c.width) for part in ("gate", "up"))
        inner = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.linear(inner, f"{name}.down", c.width, c.inner_width)

    def logits(self) -> str:
        c, one = self.config, self.constant(1)
        angles = np.outer(np.arange(c.positions), c.theta ** -np.linspace(0, 1, c.head_size // 2, False))
        rotation = [self.constant(np.cos(angles)), self.constant(np.sin(angles))]
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", self.constant([1])), one)
        total = self.node("Gather", self.node("Shape", "attention_mask"), one)
        lengths = [self.node("Cast", length, to=onnx.TensorProto.INT32) for length in (last, total)]

        embedding = self.weights("model.embed_tokens.weight", (c.vocabulary, c.width))
        stream, update = self.node("Gather", self.constant(embedding), "input_ids"), None
        for layer in range(c.layers):
            stream, x = self.norm(stream, update, f"model.layers.{layer}.input_layernorm")
            update = self.attention(x, layer, rotation, lengths)
            stream, x = self.norm(stream, update, f"model.layers.{layer}.post_attention_layernorm")
            update = self.feed_forward(x, layer)
        return self.product(self.norm(stream, update, "model.norm")[1], embedding)


def llama(config: Config, weights: Weights, dtype: DTypeLike = np.float32) -> onnx.ModelProto:
    builder = Builder(config, weights, dtype)
    builder.logits()
    builder.nodes[-1].output[0] = "logits"
    port, real = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        shape = ["batch_size", config.cache_heads, length, config.head_size]
        return [port(f"{prefix}.{name}", real, shape) for name in config.caches()]

    lengths = dict(input_ids="sequence_length", attention_mask="total_length", position_ids="sequence_length")
    inputs = [port(name, onnx.TensorProto.INT64, ["batch_size", length]) for name, length in lengths.items()]
    graph = helper.make_graph(
        builder.nodes,
        "llama",
        inputs + caches("past_key_values", "past_sequence_length"),
        [
            port("logits", real, ["batch_size", "sequence_length", config.vocabulary]),
            *caches("present", "total_length"),
        ],
        builder.initializers,
    )
    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)
