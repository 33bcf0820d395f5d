"""Random choices for a case. All but the sizes and the data are the same in each of its data sets."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..graph import Graph, Operand

T = TypeVar("T")
Shape = Sequence[int]

DATA_SETS = 3
FLOATS = ["f4", "f4", "f4", "f8", "f2"]
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
NUMBERS = [*FLOATS, *FLOATS, *INTEGERS]
ALL_TYPES = [*NUMBERS, "bool", "bool"]


class Draw:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.random = graph.model_random
        graph.data_set_count = DATA_SETS

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.random.integers(len(choices))]

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def integer(self, low: int, high: int) -> int:
        """Both ends are included, here and below."""
        return int(self.random.integers(low, high, endpoint=True))

    def integers(self, count: int, low: int, high: int) -> list[int]:
        return [self.integer(low, high) for _ in range(count)]

    def size(self, low: int = 1, high: int = 7) -> int:
        """Often differs between the data sets, which makes a free dimension."""
        return self.graph.vary(*self.integers(DATA_SETS if self.chance() else 1, low, high))

    def shape(self, low_rank: int = 0, high_rank: int = 5, low: int = 1) -> list[int]:
        rank = self.integer(low_rank, high_rank)
        long_axis = self.integer(0, rank)  # perhaps none
        return [self.size(low, 70 if axis == long_axis else low + 4) for axis in range(rank)]

    def broadcastable(self, shape: Shape) -> list[int]:
        kept = shape[self.integer(0, len(shape)) :] if self.chance() else shape
        return [1 if self.chance(0.3) else size for size in kept]

    def axis(self, rank: int) -> int:
        return self.integer(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        chosen = self.random.permutation(rank)[: self.integer(1, rank)]
        return [int(axis) - rank * self.chance() for axis in chosen]

    def values(self, shape: Shape, dtype: DTypeLike, low: float, high: float) -> ArrayLike:
        kind = np.dtype(dtype).kind
        if kind == "f":
            return self.graph.data_random.uniform(low, high, shape)
        if kind == "b":
            low, high = 0, 1
        return self.graph.data_random.integers(
            max(low, 0) if kind == "u" else low, high, shape, endpoint=True
        )

    def tensor(self, shape: Shape, dtype: DTypeLike = "f4", low: float = -2, high: float = 2) -> Operand:
        """An input, which may arrive through a Transpose so that the operator meets strides."""
        values = np.array(self.values(shape, dtype, low, high), dtype)
        if len(shape) < 2 or self.chance(0.7):
            return self.graph.input(values, dtype)
        order = self.random.permutation(len(shape))
        turned = np.ascontiguousarray(values.transpose(np.argsort(order)))
        return self.graph.Transpose(self.graph.input(turned, dtype), perm=order.tolist())

    def image(self, shape: Shape) -> Operand:
        """May arrive through a convolution that changes nothing but the layout. Has fixed channels."""
        x = self.tensor(shape)
        ones = np.ones([shape[1], 1] + [1] * (len(shape) - 2))
        return self.graph.Conv(x, ones, group=shape[1]) if self.chance(0.3) else x

    def fixed(self, values: ArrayLike, dtype: DTypeLike = None) -> Operand:
        """Values that never change, as an initializer or an input."""
        return (self.graph.constant if self.chance(0.7) else self.graph.input)(values, dtype)

    def weights(self, *shape: int, fan_in: int = 1) -> Operand:
        return self.fixed(self.random.uniform(-1, 1, shape) / np.sqrt(fan_in))

    def maybe(self, value: T) -> T | None:
        return value if self.chance() else None

    def emit(self, operator: str, *operands: Operand, **attributes: Any) -> None:
        while operands[-1] is None:
            operands = operands[:-1]
        self.graph.output(self.graph.node(operator, *operands, **attributes))
