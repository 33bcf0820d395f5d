"""Elementwise operators and reductions."""

import numpy as np

from ..graph import onnx_type
from .draw import ALL_TYPES, FLOATS, INTEGERS, NUMBERS, Draw

DOMAINS = {
    **dict.fromkeys(("Log", "Sqrt", "Reciprocal"), (0.01, 50)),
    **dict.fromkeys(("Asin", "Acos", "Atanh", "Tan"), (-0.98, 0.98)),
    "Acosh": (1.01, 50),
}
COEFFICIENTS = {
    **{operator: ["alpha"] for operator in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu")},
    "HardSigmoid": ["alpha", "beta"],
    "Selu": ["alpha", "gamma"],
    "Shrink": ["bias", "lambd"],
}
OPERAND_TYPES = {
    **dict.fromkeys(("And", "Or", "Xor", "Not"), ("bool",)),
    **dict.fromkeys(("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"), INTEGERS),
    **dict.fromkeys(("Abs", "Neg", "Sign", "Relu"), NUMBERS),
}


def unary(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(low=d.pick([0, 1, 1])), d.pick(OPERAND_TYPES.get(operator, FLOATS))
    attributes = {name: d.maybe(d.integer(1, 16) / 8) for name in COEFFICIENTS.get(operator, [])}
    d.emit(operator, d.tensor(shape, dtype, *DOMAINS.get(operator, (-6, 6))), **attributes)


def broadcasting(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(low=d.pick([0, 1, 1])), d.pick(OPERAND_TYPES.get(operator, NUMBERS))
    count = d.integer(1, 4) if operator in ("Sum", "Mean", "Max", "Min") else 2
    limit = 100 if dtype in INTEGERS and operator != "Equal" else 2
    d.emit(operator, *(d.tensor(d.broadcastable(shape), dtype, -limit, limit) for _ in range(count)))


def division(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(), d.pick(NUMBERS)
    low, high = (-9, -1) if dtype[0] != "u" and d.chance() else (1, 9)
    fmod = None if operator == "Div" else int(dtype in FLOATS or d.chance())
    d.emit(
        operator,
        d.tensor(shape, dtype, -99, 99),
        d.tensor(d.broadcastable(shape), dtype, low, high),
        fmod=fmod,
    )


def power(d: Draw, operator: str) -> None:
    shape, base = d.shape(), d.pick([*FLOATS, "i4", "i8"])
    exponent = d.pick(["i4", "i8", base])
    d.emit(operator, d.tensor(shape, base, -4, 4), d.tensor(d.broadcastable(shape), exponent, 0, 4))


def shift(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(), d.pick(["u1", "u4", "u8"])
    amounts = d.tensor(d.broadcastable(shape), dtype, 0, 8 * np.dtype(dtype).itemsize - 1)
    d.emit(operator, d.tensor(shape, dtype, 0, 255), amounts, direction=d.pick(["LEFT", "RIGHT"]))


def prelu(d: Draw, operator: str) -> None:
    shape = d.shape(1)
    d.emit(operator, d.tensor(shape), d.tensor(d.broadcastable(shape)))


def where(d: Draw, operator: str) -> None:
    shape, dtype = d.shape(), d.pick(ALL_TYPES)
    d.emit(operator, *(d.tensor(d.broadcastable(shape), t, -99, 99) for t in ("bool", dtype, dtype)))


def clip(d: Draw, operator: str) -> None:
    dtype = d.pick(NUMBERS)
    limits = (d.tensor([], dtype, -9, 9) if d.chance(0.7) else None for _ in range(2))
    d.emit(operator, d.tensor(d.shape(), dtype, -9, 9), *limits)


def cast(d: Draw, operator: str) -> None:
    source, target = d.pick(ALL_TYPES), d.pick(ALL_TYPES)
    low = 0 if source in FLOATS and target[0] == "u" else -120  # out of range is undefined for floats
    d.emit(operator, d.tensor(d.shape(), source, low, 120), to=onnx_type(target))


def reduce(d: Draw, operator: str) -> None:
    whole = operator in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare")
    shape, dtype = d.shape(1), d.pick(["f4", "f4", "f8", *(["i4", "i8"] if whole else [])])
    # Terms of one sign: sums that cancel would need a tolerance of their own.
    low, high = (0.9, 1.1) if operator == "ReduceProd" else (0, 4) if "Sum" in operator else (-4, 4)
    x, axes, keep = d.tensor(shape, dtype, low, high), d.axes(len(shape)), d.integer(0, 1)
    d.graph.opset = d.pick([11, 18])
    if d.graph.opset == 11:
        d.emit(operator, x, axes=axes if d.chance(0.8) else None, keepdims=keep)
    else:
        d.emit(operator, x, d.fixed(axes) if d.chance(0.8) else None, keepdims=keep)


def arg_extreme(d: Draw, operator: str) -> None:
    shape = d.shape(1)
    options = {"keepdims": d.integer(0, 1), "select_last_index": d.integer(0, 1)}
    d.emit(operator, d.tensor(shape, d.pick(NUMBERS)), axis=d.axis(len(shape)), **options)


def cumulative(d: Draw, operator: str) -> None:
    shape = d.shape(1)
    x, axis = d.tensor(shape, d.pick(["f4", "f8", "i4", "i8"]), 0, 5), d.fixed(d.axis(len(shape)))
    d.emit(operator, x, axis, exclusive=d.integer(0, 1), reverse=d.integer(0, 1))


def softmax(d: Draw, operator: str) -> None:
    d.graph.opset, shape = d.pick([11, 13]), d.shape(2)
    d.emit(operator, d.tensor(shape, d.pick(FLOATS), -8, 8), axis=d.maybe(d.axis(len(shape))))


def top_k(d: Draw, operator: str) -> None:
    k = d.integer(1, 4)
    shape = d.shape(1, 3, low=k)
    x = d.tensor(shape, d.pick(NUMBERS), -20, 20)
    d.emit(operator, x, d.fixed([k]), axis=d.axis(len(shape)), largest=d.integer(0, 1), outputs=2)


OPERATORS = {
    unary: """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
        HardSigmoid HardSwish LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
        Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu""",
    broadcasting: """Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Max
        Mean Min Mul Or Sub Sum Xor""",
    division: "Div Mod",
    power: "Pow",
    shift: "BitShift",
    prelu: "PRelu",
    where: "Where",
    clip: "Clip",
    cast: "Cast",
    reduce: """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
        ReduceSum ReduceSumSquare""",
    arg_extreme: "ArgMax ArgMin",
    cumulative: "CumSum",
    softmax: "Hardmax LogSoftmax Softmax",
    top_k: "TopK",
}
