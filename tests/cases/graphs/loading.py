"""Local functions, defaults, sparse initializers, typed fields and external data."""

from collections.abc import Iterator
from itertools import chain

import ml_dtypes
import numpy as np

from onnx import TensorProto, helper, numpy_helper

from ..graph import Case, Graph, assemble, onnx_type, random_values, trace
from .text import numbers, parsed

LOCAL = '<domain: "local", opset_import: ["": 21, "local": 1]>'


def functions() -> Iterator[Case]:
    yield parsed(
        f"""functions_pass_attributes_on (float[n] x) => (float[n] y, float[n] z) {{
            t = local.Twice<slope = 0.5>(x)
            y = Identity(t)
            z = local.Leak(x)
        }}
        {LOCAL} Leak <slope: float = 0.25> (x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}
        {LOCAL} Twice <slope> (x) => (y) {{
            t = local.Leak<slope: float = @slope>(x)
            y = local.Leak<slope: float = @slope>(t)
        }}""",
        lambda x: (np.maximum(x, x / 4),) * 2,
        *([numbers(n)] for n in (5, 9)),
    )
    yield parsed(
        f"""function_with_an_optional_input (float[3] x, float top) => (float[3] y, float[3] z) {{
            y = local.Cap(x, top)
            z = local.Cap(x, "")
        }}
        {LOCAL} Cap (x, top) => (y) {{ y = Clip(x, "", top) }}""",
        lambda x, top: (np.minimum(x, top), x),
        ([1, 2, 3], 1.5),
    )
    yield parsed(
        f"""function_with_a_branch (bool c, float[2] x) => (float[2] y) {{
            d = Not(c)
            r = local.Step<by = 2.0>(c, x)
            y = local.Step<by = 5.0>(d, r)
        }}
        {LOCAL} Step <by> (c, x) => (y) {{
            y = If(c) <then_branch = t () => (float[2] r) {{
                           k = Constant<value_float: float = @by>()
                           r = Add(x, k)
                       }},
                       else_branch = f () => (float[2] r) {{ r = Neg(x) }}>
        }}""",
        lambda c, x: -(x + 2) if c else 5 - x,
        *((c, [1, 2]) for c in (True, False)),
    )
    yield parsed(
        f"""function_given_a_graph (bool c, float[2] x, float[2] other) => (float[2] y) {{
            y = local.Outer<chosen = t () => (float[2] r) {{ r = Neg(x) }}>(c, other)
        }}
        {LOCAL} Outer <chosen> (c, x) => (y) {{ y = local.Inner<branch: graph = @chosen>(c, x) }}
        {LOCAL} Inner <branch> (c, x) => (y) {{
            y = If(c) <then_branch: graph = @branch, else_branch = f () => (float[2] r) {{ r = Abs(x) }}>
        }}""",
        lambda c, x, other: -x if c else abs(other),  # the graph reads its author's x, not the function's
        *((c, [1, 2], [-3, 4]) for c in (True, False)),
    )


def defaults() -> Iterator[Case]:
    yield parsed(
        """inputs_with_defaults (float[2,3] x, float[3] w, int64[2] shape) => (float[?,?] y)
            <float[3] w = {1, 2, 3}, int64[2] shape = {3, 2}> {
            twice = Add(w, w)
            scaled = Mul(x, twice)
            y = Reshape(scaled, shape)
        }""",
        lambda x, w=(1, 2, 3), shape=(3, 2): (2 * x * w).reshape(shape),
        [numbers(2, 3)],
        [numbers(2, 3), [4, 5, 6]],
        [numbers(2, 3), [7, 8, 9], [1, 6]],
    )
    yield parsed(
        """input_of_any_rank (float[] x, float unused) => (float[] y) { y = Transpose(x) }""",
        lambda x, _: x.T,
        *((numbers(*shape), 0) for shape in ((2, 3), (4,), (2, 3, 4))),
    )


def sparse() -> Iterator[Case]:
    dense = np.array([[0, 5, 0], [0, 0, 0], [-2, 0, 7]], np.float32)
    for form, indices in (("offsets", np.flatnonzero(dense)), ("coordinates", np.argwhere(dense))):
        values = numpy_helper.from_array(dense[dense != 0], "w")
        tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), dense.shape)
        for holder in ("initializer", "constant"):
            text = f"sparse_{holder}_by_{form} (float[2,3] x) => (float[2,3] y) {{ y = MatMul(x, w) }}"
            case = parsed(text, lambda x: x @ dense, [numbers(2, 3)])
            if holder == "initializer":
                case.model.graph.sparse_initializer.append(tensor)
            else:
                case.model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=tensor))
            yield case


def typed_fields() -> Iterator[Case]:
    """Weights in float_data, int32_data and the like, short and long."""
    plain = [bool, *map(np.dtype, ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))]
    narrow = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.uint4]

    def weights_of_every_type(g: Graph) -> None:
        g.data_set_count = 1
        for length in (5, 20001):
            for dtype in plain:
                w = g.constant(random_values(g.model_random, [length], dtype), dtype)
                g.expect(g.Identity(w), w, dtype)
            for dtype in narrow:
                w = g.constant(g.model_random.integers(-8, 8, length).astype(dtype), dtype)
                g.expect(g.Cast(w, to=TensorProto.FLOAT), w, np.float32)

    for form in ("raw_data", "typed_fields"):
        case = assemble(f"weights_in_{form}", trace("weights", weights_of_every_type, feed_weights=False))
        for tensor in case.model.graph.initializer if form == "typed_fields" else ():
            array = numpy_helper.to_array(tensor)
            tensor.CopyFrom(helper.make_tensor(tensor.name, onnx_type(array.dtype), array.shape, array))
        yield case


def external() -> Iterator[Case]:
    def dense_layer(g: Graph) -> None:
        x, w, bias = g.data(g.vary(2, 1), 129), g.weights(129, 66, fan_in=129), g.weights(66)
        g.expect(g.Reshape(g.Gemm(x, w, bias), [-1, 11]), (x.astype(float) @ w + bias).reshape(-1, 11))

    for form in ("one_file", "a_file_each"):
        case = assemble(f"external_data_in_{form}", trace("external", dense_layer, feed_weights=False))
        # The file's order is not the model's, and its tensors are not aligned.
        for tensor in reversed(case.model.graph.initializer):
            entries = {"location": "weights.data" if form == "one_file" else f"{tensor.name}.data"}
            before = b""
            if form == "one_file":
                before = case.files.get("weights.data", b"") + b"gap"
                entries |= {"offset": str(len(before)), "length": str(len(tensor.raw_data))}
            case.files[entries["location"]] = before + tensor.raw_data
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in entries.items():
                tensor.external_data.add(key=key, value=value)
        yield case


def cases() -> Iterator[Case]:
    return chain(functions(), defaults(), sparse(), typed_fields(), external())
