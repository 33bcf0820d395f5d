"""Resampling and Fourier transforms, where onnxruntime's float32 is too rough to be the answer."""

import numpy as np

from ..checked import Collection
from ..graph import Graph

case = Collection()


@case(two_stages=dict(n=400), three_stages=dict(n=2**15), prime=dict(n=1009), twice_a_prime=dict(n=2 * 1009))
def long_transform(g: Graph, n: int) -> None:
    g.peer_fault = "its twiddle angles lose precision"
    g.tolerance = f"elementwise 0 {2e-6 * np.sqrt(n)}"  # the results are of the order of sqrt(n)
    x = g.data(g.vary(2, 1), n, 2)
    spectrum = np.fft.fft(x.astype(float) @ [1, 1j])
    g.expect(g.DFT(x), np.stack([spectrum.real, spectrum.imag], -1))


@case()
def nearest_scale_that_is_no_binary_fraction(g: Graph) -> None:
    """As a float32, 1.1 is a little more than 11/10, but every eleventh position still divides exactly."""
    g.peer_fault = "it finds positions in float32"
    x = g.data(g.vary(1000, 30))
    y = g.Resize(x, None, g.weight([1.1]), coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    g.expect(y, x[np.arange(len(x) * 11 // 10) * 10 // 11])


@case()
def nearest_positions_past_32_bits(g: Graph) -> None:
    g.peer_fault = "it finds positions in float32"
    x, size = g.data(g.vary(70_001, 5)), g.vary(69_997, 9)
    y = g.Resize(x, None, None, g.input([size]), nearest_mode="round_prefer_ceil")
    g.expect(y, x[(2 * np.arange(size) + 1) * len(x) // (2 * size)])
