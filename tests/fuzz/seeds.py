"""Writes the small cases as seeds for the fuzzers: each input becomes a default, and no two share a name."""

import argparse
from pathlib import Path

import onnx

from ..cases.layout import SEQUENCE, replacing

MOST_BYTES = 6000


def seed_of(case: Path, number: int) -> onnx.ModelProto:
    model = onnx.load(case / "model.onnx", load_external_data=False)
    graph = model.graph
    weights = {weight.name for weight in graph.initializer}
    for file in sorted(case.glob("test_data_set_0/input_*.pb")):
        tensor = onnx.load_tensor(file)
        if tensor.name not in weights and tensor.data_type < SEQUENCE:
            graph.initializer.append(tensor)
    if number % 8:  # most are left free to change their types and sizes
        for port in [*graph.input, *graph.output]:
            if port.type.HasField("tensor_type"):
                port.ClearField("type")
    graph.ClearField("value_info")
    model.ir_version = max(model.ir_version, 4)
    return onnx.compose.add_prefix(model, f"{number:x}.", rename_functions=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("suites", type=Path, nargs="+")
    options = parser.parse_args()
    cases = [file.parent for suite in options.suites for file in sorted(suite.glob("*/model.onnx"))]
    with replacing(options.folder) as partial:
        for number, case in enumerate(cases):
            seed = seed_of(case, number).SerializeToString()
            if len(seed) <= MOST_BYTES:
                (partial / f"{number}.onnx").write_bytes(seed)


main()
