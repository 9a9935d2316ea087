"""fastknn and the libraries to compare it with. Each maps (X, p, threads) to a function of (Q, k)."""

from functools import partial
from importlib.util import find_spec

import numpy as np


def _fastknn(X, p, threads):
    import fastknn

    return partial(fastknn.build(X, p=p, workers=threads).query, workers=threads)


def _scipy(X, p, threads):
    from scipy.spatial import cKDTree

    return partial(cKDTree(X, compact_nodes=False, balanced_tree=False).query, p=p, workers=threads)


def _floats(values):
    array = np.asarray(values)
    return np.ascontiguousarray(array, array.dtype if array.dtype.kind == "f" else np.float64)


def _pykdtree(X, p, threads):
    from pykdtree.kdtree import KDTree

    tree = KDTree(_floats(X))
    return lambda Q, k: tree.query(_floats(Q), k)


def _flannrust(X, p, threads):
    from flannrust import KDTree

    tree = KDTree(_floats(X), 16, f"l{p}", threads)
    return lambda Q, k: tree.query(_floats(Q), k, workers=threads)


def _faiss(X, p, threads):
    import faiss

    index = faiss.IndexFlat(X.shape[1], {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}[p])
    index.add(X)
    return index.search


def _numpy(X, p, threads):
    """A matrix product and a partition, as people write it by hand. It is not charged for sorting or for distances."""
    X = _floats(X)
    half_norms, step = np.einsum("ij,ij->i", X, X) / 2, max(1, (1 << 24) // len(X))

    def search(Q, k):
        scores = (half_norms - _floats(Q[start : start + step]) @ X.T for start in range(0, len(Q), step))
        return [part.argmin(1) if k == 1 else part.argpartition(k - 1)[:, :k].copy() for part in scores]

    return search


def _estimator(module, X, p, threads):
    neighbors = __import__(f"{module}.neighbors").neighbors
    return neighbors.NearestNeighbors(algorithm="brute", p=p, n_jobs=threads).fit(X).kneighbors


LIBRARIES = {
    "fastknn": _fastknn,
    "scipy": _scipy,
    "pykdtree": _pykdtree,
    "flannrust": _flannrust,
    "faiss": _faiss,
    "numpy": _numpy,
    "sklearn": partial(_estimator, "sklearn"),
    "sklearnex": partial(_estimator, "sklearnex"),
}
SCANS = {"faiss", "numpy", "sklearn", "sklearnex"}


def can_run(library, d, p):
    """Whether a library is installed, and supports these columns and this distance."""
    powers = {"pykdtree": [2], "numpy": [2], "flannrust": [1, 2], "faiss": [1, 2, np.inf], "sklearnex": [1, 2]}
    return bool(find_spec(library)) and p in powers.get(library, [p]) and (library != "pykdtree" or d < 128)
