"""Files made for WebDNN and by early PyTorch: opset 1, and not valid ONNX."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import onnx
from onnx import helper

from .. import numpy_ops as ops
from ..checked import Collection
from ..graph import Graph
from .windows import statistics

case = Collection()
Shape = Sequence[int]


def age(model: onnx.ModelProto) -> None:
    model.ClearField("ir_version")
    graph = model.graph
    graph.ClearField("name")
    for node in graph.node:
        for attribute in node.attribute:
            attribute.ClearField("type")
    graph.input.extend(helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in graph.initializer)
    for output in graph.output:
        output.type.tensor_type.shape.dim.add(dim_value=99)  # wrong, and only a hint


def age_further(model: onnx.ModelProto) -> None:
    age(model)
    model.ClearField("opset_import")


def old(g: Graph) -> None:
    g.opset, g.rewrite = 1, age


@case(
    at_axis_1=dict(shape=(3, 4), aligned=(3, 4, 1), broadcast=1, axis=1),
    at_axis_0=dict(shape=(2,), aligned=(2, 1, 1, 1), broadcast=1, axis=0),
    at_the_end=dict(shape=(4, 5), aligned=(4, 5), broadcast=1),
    scalar=dict(shape=(), aligned=(), broadcast=1),
    same_shape=dict(shape=(2, 3, 4, 5), aligned=(2, 3, 4, 5), broadcast=0),
    by_numpy_rule=dict(shape=(3, 1, 5), aligned=(3, 1, 5)),
)
def old_arithmetic(g: Graph, shape: Shape, aligned: Shape, **attributes: int) -> None:
    old(g)
    x, y = g.input(g.data_random.uniform(0.5, 2, (2, 3, 4, 5))), g.weights(*shape)
    formulas = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power}
    for operator, formula in formulas.items():
        g.expect(g.node(operator, x, y, **attributes), formula(x, y.reshape(aligned)))


@case(
    broadcast=dict(c=(5,), broadcast=1),
    full=dict(c=(3, 5), alpha=0.5, beta=2.0),
    column=dict(c=(3, 1), broadcast=1),
    beta_0=dict(c=(5,), broadcast=1, beta=0.0),
    transposed=dict(c=(5,), broadcast=1, transA=1, transB=1),
)
def old_gemm(g: Graph, c: Shape, **attributes: float) -> None:
    old(g)
    order = -1 if "transA" in attributes else 1
    a, b, bias = g.data(*(3, 7)[::order]), g.weights(*(7, 5)[::order]), g.weights(*c)
    product = a.T @ b.T if order < 0 else a @ b
    expected = attributes.get("alpha", 1) * product + attributes.get("beta", 1) * bias
    g.expect(g.Gemm(a, b, bias, **attributes), expected)


@case()
def old_reshapes(g: Graph) -> None:
    old(g)
    x = g.data(2, 1, 3, 1, 4)
    g.expect(g.Reshape(x, shape=[6, 4]), x.reshape(6, 4))
    g.expect(g.Reshape(x, shape=[0, -1, 0]), x.reshape(2, 4, 3))
    g.expect(g.Flatten(x), x.reshape(2, 12))
    g.expect(g.Flatten(x, axis=3), x.reshape(6, 4))
    g.expect(g.Squeeze(x, axes=[3]), x.squeeze(3))
    g.expect(g.Squeeze(x, axes=[1, 3]), x.squeeze())


@case(
    **{
        f"{m}_{a}": dict(mode=m, attribute=a)
        for m in ("constant", "reflect", "edge")
        for a in ("pads", "paddings")
    }
)
def old_pad(g: Graph, mode: str, attribute: str) -> None:
    old(g)
    x, fill = g.data(2, 3, 3, 4), {"constant_values": 1.5} if mode == "constant" else {}
    # The spatial axes; batch and channel; wider than the axis.
    for pads in ([0, 0, 1, 2, 0, 0, 2, 0], [1, 2, 0, 0, 0, 1, 0, 0], [3, 0, 7, 0, 0, 0, 4, 9]):
        g.expect(g.Pad(x, mode=mode, value=1.5, **{attribute: pads}), ops.pad(x, pads, mode, **fill))


@case(**{f"opset_{opset}": dict(opset=opset) for opset in (1, 11, 12, 13)})
def old_softmax(g: Graph, opset: int) -> None:
    g.opset, g.rewrite = opset, age if opset == 1 else None
    x = g.data(2, 3, 4, 5)
    for axis in (None, 0, 2, 3):
        for operator, formula in (("Softmax", ops.softmax), ("LogSoftmax", ops.log_softmax)):
            if opset < 13:
                expected = formula(x.reshape(*x.shape[: 1 if axis is None else axis], -1)).reshape(x.shape)
            else:
                expected = formula(x, -1 if axis is None else axis)
            g.expect(g.node(operator, x, axis=axis), expected)


@case(
    bare={},
    complete=dict(is_test=1, spatial=1, momentum=0.9, epsilon=1e-5, consumed_inputs=[0, 0, 0, 1, 1]),
)
def old_batch_norm(g: Graph, **attributes: Any) -> None:
    old(g)
    operands = g.data(2, 3, 4, 5), *statistics(g, 3)
    g.expect(g.BatchNormalization(*operands, **attributes), ops.batch_norm(*operands))


@case(
    four_pads=dict(pads=[1, 0, 0, 2], dilations=[1, 1]),
    two_pads=dict(pads=[1, 2], dilations=[1, 1]),
    dilated=dict(pads=[1, 1], dilations=[2, 2]),
)
def old_windows(g: Graph, pads: list[int], dilations: list[int]) -> None:
    old(g)
    x, w, bias = g.data(2, 3, 8, 9), g.weights(5, 3, 3, 3, fan_in=27), g.weights(5)
    written = {"kernel_shape": [3, 3], "strides": [2, 1], "dilations": dilations, "pads": pads}
    meant = written | {"pads": (pads * 2)[:4]}
    g.expect(g.Conv(x, w, bias, group=1, **written), ops.conv(x, w, bias, **meant))
    g.expect(g.MaxPool(x, **written), ops.max_pool(x, **meant))


@case()
def old_reductions(g: Graph) -> None:
    old(g)
    x = g.data(2, 3, 4, 5)
    g.expect(g.ReduceSum(x, axes=[1]), x.sum(1, float, keepdims=True))
    g.expect(g.ReduceSum(x, axes=[0, 2], keepdims=0), x.sum((0, 2), float))
    g.expect(g.ReduceSum(x), x.sum(dtype=float, keepdims=True))
    g.expect(g.GlobalAveragePool(x), x.mean((2, 3), float, keepdims=True))


@case()
def old_split_and_concat(g: Graph) -> None:
    old(g)
    x, y = g.data(2, 6, 3), g.weights(2, 6, 3)
    parts = [*g.Split(x, axis=1, split=[1, 3, 2], outputs=3), *g.Split(x, axis=1, outputs=2)]
    for part, expected in zip(parts, [*np.split(x, [1, 4], 1), *np.split(x, 2, 1)], strict=True):
        g.expect(part, expected)
    g.expect(g.Concat(x, y, axis=2), np.concatenate([x, y], 2))
    g.expect(g.Concat(x, y), np.concatenate([x, y], 1))


@case(in_opset_1=dict(imports=True), with_no_opset=dict(imports=False))
def old_maps(g: Graph, imports: bool) -> None:
    g.opset, g.rewrite = 1, age if imports else age_further
    x, y = g.data(3, 5), g.weight(g.model_random.uniform(0, 4, (3, 5)))
    g.expect(g.LeakyRelu(x, alpha=0.3, consumed_inputs=[0]), np.where(x < 0, 0.3 * x, x))
    g.expect(g.LeakyRelu(x), np.where(x < 0, 0.01 * x, x))
    g.expect(g.Sqrt(y), np.sqrt(y))
    g.expect(g.Sum(x, y, x), 2 * x + y)


@case()
def old_pytorch_mnist(g: Graph) -> None:
    """PyTorch's MNIST example, in the forms that its early versions exported, with random weights."""
    old(g)
    y = values = g.data(1, 1, 28, 28)
    plain = {"pads": [0, 0, 0, 0], "dilations": [1, 1]}
    for inputs, outputs in ((1, 10), (10, 20)):
        w, bias = g.weights(outputs, inputs, 5, 5, fan_in=8 * inputs), g.weights(outputs)
        y = g.Conv(y, w, kernel_shape=[5, 5], strides=[1, 1], group=1, **plain)
        y = g.Add(y, bias, broadcast=1, axis=1)
        if inputs > 1:
            y, _ = g.Dropout(y, ratio=0.5, is_test=1, outputs=2)
        y = g.Relu(g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0], dilations=[1, 1]))
        values = np.maximum(ops.max_pool(ops.conv(values, w, bias), kernel_shape=[2, 2], strides=[2, 2]), 0)
    y, values = g.Reshape(y, shape=[-1, 320]), values.reshape(-1, 320)
    for inputs, outputs in ((320, 50), (50, 10)):
        w, bias = g.weights(outputs, inputs, fan_in=inputs // 3), g.weights(outputs)
        y, values = g.Gemm(y, w, bias, alpha=1.0, beta=1.0, broadcast=1, transB=1), values @ w.T + bias
        if outputs > 10:
            y, values = g.Dropout(g.Relu(y), ratio=0.5, is_test=1, outputs=2)[0], np.maximum(values, 0)
    g.expect(g.LogSoftmax(y, axis=1), ops.log_softmax(values))
