"""Tensors past a GPU's default limits: 65,535 workgroups of 256, and 128 MiB in one binding."""

from pathlib import Path

import numpy as np

from .checked import Collection, write_checked
from .graph import Graph

case = Collection()


@case()
def more_elements_than_workgroups(g: Graph) -> None:
    column, row = g.data(8209, 1), g.data(8191)
    g.expect(g.Less(column, row), column < row)


@case()
def value_past_the_binding_limit(g: Graph) -> None:
    a, b, c = g.data(5801, 2), g.weights(2, 5803), g.weights(5803, 2, fan_in=5803)
    g.expect(g.MatMul(g.Relu(g.MatMul(a, b)), c), np.maximum(a.astype(float) @ b, 0) @ c)


@case()
def weight_past_the_binding_limit(g: Graph) -> None:
    g.data_set_count = 1
    table, ids = g.weights(66001, 512, fan_in=512), g.input([0, 65535, 65536, 66000])
    g.expect(g.Gemm(g.Gather(table, ids), table, transB=1), table[ids].astype(float) @ table.T)


def write(folder: Path) -> None:
    write_checked(folder, case)
