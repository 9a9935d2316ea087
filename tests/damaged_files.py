"""Damage a saved tree at random: `load` must refuse it or give the same tree.

Run it for a long campaign: python tests/damaged_files.py COUNT
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import fastknn


def damage(rng, content):
    content, place = bytearray(content), rng.integers(len(content))
    kind = rng.integers(4)
    if kind == 0:
        content[place] ^= 1 << rng.integers(8)
    elif kind == 1:
        del content[place : rng.integers(place, 2 * len(content)) + 1]
    else:
        length = rng.integers(1, 9)
        content[place : place + length * (kind == 2)] = rng.bytes(length)
    return content


def count_refusals(folder, count):
    rng, path = np.random.default_rng(0), Path(folder) / "tree.npz"
    tree = fastknn.build(rng.random((40, 3)), p=3, feature_weights=[1, 2, 3])
    tree.save(path)
    content, refused = path.read_bytes(), 0
    for _ in range(count):
        path.write_bytes(damage(rng, content))
        try:
            loaded = fastknn.load(path)
        except ValueError:
            refused += 1
        else:
            assert repr(loaded) == repr(tree)
            assert np.array_equal(loaded.data, tree.data)
    return refused


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"{count_refusals(folder, int(sys.argv[1]))} of {sys.argv[1]} refused; the rest gave the same tree")
