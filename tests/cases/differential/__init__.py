"""Operators with seeded random shapes, attributes and types. The answers are onnxruntime's."""

from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from ..decoding import write_decoder
from ..graph import Case, assemble, onnx_type, trace
from ..layout import Reference, write_case
from ..llama import Config, random_weights
from . import arithmetic, contrib, language, layers, movement, quantised, specialised
from .draw import Draw

Drawer = Callable[[Draw, str], None]


def drawers(*modules: ModuleType) -> dict[str, Drawer]:
    return {
        operator: drawer
        for module in modules
        for drawer, operators in module.OPERATORS.items()
        for operator in operators.split()
    }


STANDARD, CONTRIB = drawers(arithmetic, layers, movement, specialised), drawers(contrib, language, quantised)
ATTEMPTS = 60

# The operators with many attributes get more draws a round.
DRAWS = dict.fromkeys(layers.OPERATORS | specialised.OPERATORS, 4) | {
    contrib.attention: 4,
    contrib.multi_head_attention: 4,
    contrib.group_query_attention: 6,
    contrib.rotary_embedding: 2,
    contrib.fused_conv: 2,
    language.linear_attention: 3,
    language.gated_delta_net: 2,
    language.causal_conv_with_state: 2,
    language.sliding_cache: 3,
    language.q_moe: 3,
    quantised.matmul_n_bits: 10,
    quantised.gather_block_quantized: 4,
}


def answered(name: str, operator: str, drawer: Drawer) -> Case:
    """Draws again while onnxruntime refuses, as it does many types."""
    for attempt in range(ATTEMPTS):
        graphs = trace(f"{name}/{attempt}", lambda g: drawer(Draw(g), operator), feed_weights=False)
        case = assemble(name, graphs)
        try:
            reference = Reference(case.model)
            case.data_sets = [(inputs, reference(inputs)) for inputs, _ in case.data_sets]
        except Exception as error:  # its errors share no narrower class
            refusal = error
            continue
        for port in case.model.graph.output:
            port.type.tensor_type.elem_type = onnx_type(case.data_sets[0][1][port.name].dtype)
        return case
    raise RuntimeError(f"onnxruntime refused every draw of {name}") from refusal


def cases(table: dict[str, Drawer], rounds: range, prefix: str = "") -> Iterator[Case]:
    for operator, drawer in table.items():
        draws = DRAWS.get(drawer, 1)
        for number in range(rounds.start * draws, rounds.stop * draws):
            yield answered(f"{prefix}{operator}-{number}", operator, drawer)


def write(folder: Path, drawn: Iterator[Case]) -> None:
    for case in drawn:
        write_case(folder / case.name, case.model, case.data_sets, case.tolerance)


def write_sample(folder: Path) -> None:
    write(folder, cases(STANDARD, range(3)))


def write_contrib(folder: Path) -> None:
    write(folder, cases(CONTRIB, range(3)))
    tiny = Config(vocabulary=99, width=64, inner_width=96, layers=2, heads=4, cache_heads=2, positions=64)
    for name, dtype in (("llama-q4", "float32"), ("llama-q4f16", "float16")):
        write_decoder(folder / name, tiny, random_weights(0), [5, 17, 3, 42, 8], count=24, dtype=dtype)


def write_rest(folder: Path) -> None:
    write(folder, cases(STANDARD, range(3, 33)))
    write(folder, cases(CONTRIB, range(3, 13), prefix="contrib-"))
