"""Writes a tiny data set in the layout of mnist.pkl.gz, once with each protocol of Python 3.

Run it in this directory, under NumPy 1 and under NumPy 2, which name their modules differently.
"""

import pickle
from pathlib import Path

import numpy as np

pixels = np.arange(256, dtype=np.float32).reshape(2, 128) / 256
frozen = pixels.copy()
frozen.flags.writeable = False  # Protocol 5 stores such an array as bytes, not as a bytearray.
parts = [(images, np.array([2, 1])) for images in (pixels, frozen, pixels[::-1])]
for protocol in range(2, 6):
    path = Path(f"../fuzz/corpus/pickle/numpy{np.__version__[0]}-protocol{protocol}")
    path.write_bytes(pickle.dumps(tuple(parts), protocol))
