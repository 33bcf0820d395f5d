"""The random operators, judged by averages that a sound generator misses less than once in a billion runs."""

import numpy as np
from numpy.typing import ArrayLike

from ..checked import Collection
from ..graph import Graph

case = Collection()
COUNT = 200_000


def expect_mean(g: Graph, draws: str, mean: ArrayLike) -> None:
    """Along the last axis. The tolerance is over six standard errors for a variance of 2."""
    g.tolerance = "elementwise 0 0.02"
    g.expect(g.ReduceMean(draws, [-1], keepdims=0), mean, np.float32)


@case()
def uniform_draws(g: Graph) -> None:
    x = g.RandomUniform(shape=[COUNT], low=-1.0, high=3.0, seed=5.0)
    for bound, share in ((-1.0, 0), (0.0, 0.25), (2.0, 0.75), (3.0, 1)):
        expect_mean(g, g.Cast(g.Less(x, bound), to=1), share)


@case()
def normal_draws(g: Graph) -> None:
    x = g.Div(g.Sub(g.RandomNormalLike(g.data(COUNT), mean=3.0, scale=2.0), 3.0), 2.0)
    expect_mean(g, x, 0)
    expect_mean(g, g.Mul(x, x), 1)
    expect_mean(g, g.Cast(g.Less(x, 1.0), to=1), 0.8413)


@case()
def draws_are_independent(g: Graph) -> None:
    """Of their neighbours, and of an equal node's."""
    x, y = g.RandomNormal(shape=[COUNT]), g.RandomNormal(shape=[COUNT])
    expect_mean(g, g.Mul(x, y), 0)
    expect_mean(g, g.Mul(g.Slice(x, [1], [COUNT]), g.Slice(x, [0], [-1])), 0)


@case()
def bernoulli_draws(g: Graph) -> None:
    g.peer_fault = "it draws 1 with the opposite probability"
    chances = g.input([[0], [0.2], [1]])
    expect_mean(g, g.Bernoulli(g.Expand(chances, [3, COUNT])), chances[:, 0])


@case()
def multinomial_draws(g: Graph) -> None:
    shares = np.array([[0, 0.3, 0.7, 0], [0.1, 0.2, 0.3, 0.4]])
    classes = g.Multinomial(g.input(np.log(shares) + 100), sample_size=COUNT, dtype=7)
    expect_mean(g, g.Cast(g.Equal(g.Unsqueeze(classes, [1]), np.c_[0:4]), to=1), shares)


@case()
def dropout_in_training(g: Graph) -> None:
    x = g.input(np.ones(COUNT))
    y, kept = g.Dropout(x, g.weight(0.25), g.weight(True), outputs=2)
    expect_mean(g, g.Cast(kept, to=1), 0.75)
    expect_mean(g, g.Abs(g.Sub(y, g.Where(kept, 4 / 3, 0.0))), 0)
