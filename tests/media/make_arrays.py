"""Writes the .npz files of tests/media/files, with NumPy."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "files"

np.savez_compressed(
    FOLDER / "named.npz", b=np.array([10, 20], np.uint16), note=np.array("ignored"), a=np.array([1.5, 2.5])
)
np.savez(FOLDER / "unnamed.npz", np.array([1.5, 2.5]), np.array([10, 20]))
