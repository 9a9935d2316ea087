"""The asv suite: time and peak memory of every feature, on one thread unless the name says otherwise.

FASTKNN_BENCH_PEERS=1 adds the installed peers to the `library` parameter.
"""

import os
import pickle
import tempfile
from pathlib import Path

import numpy as np

import fastknn

from .data import FLAWS, labels_for, points_and_queries
from .libraries import LIBRARIES, SCANS, can_run

os.environ["OMP_NUM_THREADS"] = "1"
COMPARED = list(LIBRARIES) if os.environ.get("FASTKNN_BENCH_PEERS") else ["fastknn"]


class Libraries:
    params = (COMPARED, [3, 8, 128])
    param_names = ("library", "d")

    def setup(self, library, d):
        if not can_run(library, d, 2) or (library != "fastknn" and (library in SCANS) != (d > 8)):
            raise NotImplementedError
        n, m = {3: (1_000_000, 200_000), 8: (200_000, 10_000), 128: (50_000, 2000)}[d]
        self.X, self.Q = points_and_queries("uniform", n, m, d, "f4")
        self.search = LIBRARIES[library](self.X, 2, 1)

    def time_build(self, library, d):
        LIBRARIES[library](self.X, 2, 1)

    def time_query(self, library, d):
        self.search(self.Q, 10)

    def time_200_single_queries(self, library, d):
        for row in self.Q[:200, None]:
            self.search(row, 1)

    peakmem_build = time_build
    peakmem_query = time_query


class Shapes:
    """Degenerate data is to be no slower than three times uniform data."""

    params = (["uniform", "clustered", "gridded", "sorted", "duplicates", "identical", "two values"],)
    param_names = ("shape",)

    def setup(self, shape):
        X, self.Q = points_and_queries(shape if shape in self.params[0][:5] else "uniform", 1_000_000, 100_000, 3)
        derived = {"identical": np.ones_like, "two values": lambda A: A[:, [0, 0, 0]].round()}
        self.X = derived.get(shape, np.asarray)(X)
        self.tree = fastknn.build(self.X)

    def time_build(self, shape):
        fastknn.build(self.X)

    def time_query(self, shape):
        self.tree.query(self.Q, 10)


class ExponentialSpacing:
    def setup(self):
        self.X = 2 ** (-900 * points_and_queries("uniform", 1_000_000, 1, 3)[0])

    def time_build(self):
        fastknn.build(self.X)


class WideShapes:
    params = (["normal", "clustered", "low-rank", "outliers", "wide column", "gridded"], ["auto", "brute"])
    param_names = ("shape", "algorithm")

    def setup(self, shape, algorithm):
        self.X, self.Q = points_and_queries(shape, 50_000, 1000, 64, "f4")

    def time_build_and_query(self, shape, algorithm):
        fastknn.build(self.X, algorithm=algorithm).query(self.Q, 10)


class Images:
    """A projection pays for the first shape, and is tried in vain on the second."""

    params = (["image-like", "uniform"], ["f4", "u1"])
    param_names = ("shape", "dtype")

    def setup(self, shape, dtype):
        X, Q = points_and_queries(shape, 20_000, 3000, 784, "f4")
        self.X, self.Q = ((points * 255 / X.max()).clip(0, 255).astype(dtype) for points in (X, Q))

    def time_build(self, shape, dtype):
        fastknn.build(self.X)

    def time_build_and_query(self, shape, dtype):
        fastknn.build(self.X).query(self.Q, 10)


class Embeddings:
    params = ([384, 4096], [10, 100])
    param_names = ("d", "k")

    def setup(self, d, k):
        self.X, self.Q = points_and_queries("uniform", 5000, 500, d, "f4")

    def time_build_and_query(self, d, k):
        fastknn.build(self.X, metric="cosine").query(self.Q, k)

    def peakmem_build_and_query(self, d, k):
        self.time_build_and_query(d, k)


class Metrics:
    options = {  # noqa: RUF012
        "euclidean": {},
        "manhattan": {"p": 1},
        "chebyshev": {"p": np.inf},
        "p=2.5": {"p": 2.5},
        "weighted": {"feature_weights": [1, 3]},
        "2 of 8 columns": {"feature_weights": [1, 1, 0, 0, 0, 0, 0, 0]},
        "periodic": {"boxsize": 1},
        "cosine": {"metric": "cosine"},
        "haversine": {"metric": "haversine"},
    }
    params = (list(options),)
    param_names = ("metric",)

    def setup(self, metric):
        self.X, self.Q = points_and_queries(
            "uniform", 1_000_000, 100_000, {"2 of 8 columns": 8, "cosine": 3}.get(metric, 2)
        )
        self.tree = fastknn.build(self.X, **self.options[metric])

    def time_build(self, metric):
        fastknn.build(self.X, **self.options[metric])

    def time_query(self, metric):
        self.tree.query(self.Q, 10)


class SplitRules:
    params = (["midpoint", "variance", "cycle"], ["uniform", "clustered"])
    param_names = ("split", "shape")

    def setup(self, split, shape):
        self.X, self.Q = points_and_queries(shape, 200_000, 500, 3)

    def time_build(self, split, shape):
        fastknn.build(self.X, split=split)

    def track_rows_examined(self, split, shape):
        tree = fastknn.build(self.X, split=split)
        return np.mean([len(tree.trace(q, 10).rows) for q in self.Q])


class _OnOneTree:
    def setup(self, *_):
        self.X, self.Q = points_and_queries("uniform", 300_000, 100_000, 3)
        self.tree = fastknn.build(self.X)


class Neighbours(_OnOneTree):
    params = ([1, 10, 100, 1000],)
    param_names = ("k",)

    def time_a_million_neighbours(self, k):
        self.tree.query(self.Q[: 1_000_000 // k], k)


class Threads(_OnOneTree):
    params = ([1, 2, 8],)
    param_names = ("workers",)

    def time_build(self, workers):
        fastknn.build(self.X, workers=workers)

    def time_query_self(self, workers):
        self.tree.query_self(10, workers=workers)


class Ranges(_OnOneTree):
    def time_radius(self):
        self.tree.query_radius(self.Q, 0.025)

    def time_radius_unsorted(self):
        self.tree.query_radius(self.Q, 0.025, sort=False)

    def time_count(self):
        self.tree.count_radius(self.Q, 0.05)

    def time_pairs(self):
        self.tree.query_pairs(0.02)

    def time_pairs_with_distances(self):
        self.tree.query_pairs(0.02, return_distance=True)

    def time_count_pairs(self):
        self.tree.count_pairs(np.linspace(0, 0.03, 20))

    def time_bounded_query(self):
        self.tree.query(self.Q, 10, max_distance=0.015)

    peakmem_radius = time_radius


class HiddenHalf(_OnOneTree):
    """The queries lie in the half that is excluded, which is to cost about what a tree of the other half does."""

    def setup(self):
        super().setup()
        self.hidden, self.Q = self.X[:, 0] < 0.5, self.Q[self.Q[:, 0] < 0.5]
        self.other_half = fastknn.build(self.X[~self.hidden])

    def time_excluded(self):
        self.tree.query(self.Q, 10, exclude=self.hidden)

    def time_tree_of_the_other_half(self):
        self.other_half.query(self.Q, 10)


class Predictions(_OnOneTree):
    params = ([2, 10_000],)
    param_names = ("classes",)

    def setup(self, classes):
        super().setup()
        self.y = labels_for(self.X, classes)

    def time_classify(self, classes):
        fastknn.classify(self.tree, self.y, self.Q, 10)

    def time_classify_one_row(self, classes):
        fastknn.classify(self.tree, self.y, self.Q[0], 10)

    def time_classify_proba(self, classes):
        fastknn.classify_proba(self.tree, self.y, self.Q[:1000], 10, weights="distance")

    def time_regress(self, classes):
        fastknn.regress(self.tree, self.y, self.Q, 10)

    def time_classify_weighted(self, classes):
        fastknn.classify(self.tree, fastknn.Voters(self.y, self.X[:, 0], "balanced"), self.Q, 10)

    def time_explain(self, classes):
        fastknn.explain(self.tree, self.y, self.Q, 10)

    peakmem_classify = time_classify


class SelectK:
    params = ([None, 5, 440], [False, True])
    param_names = ("folds", "binary")

    def setup(self, folds, binary):
        X = points_and_queries("uniform", 100_000, 1, 3)[0]
        self.tree, self.y = fastknn.build(X.round() if binary else X), labels_for(X)

    def time_select_k(self, folds, binary):
        fastknn.select_k(self.tree, self.y, folds=folds)


class LearnWeights:
    def setup(self):
        self.X = points_and_queries("uniform", 8000, 1, 32)[0]
        self.y = np.floor(4 * self.X[:, :2]).sum(axis=1) % 2

    def time_learn_weights(self):
        fastknn.learn_weights(self.X, self.y)


class Crowds:
    """On both sides of the density from which queries share their walks."""

    params = ([1000, 10_000, 30_000, 1_000_000], [1, 10])
    param_names = ("m", "k")

    def setup(self, m, k):
        X, self.Q = points_and_queries("uniform", 200_000, m, 3, "f4")
        self.tree = fastknn.build(X)

    def time_query(self, m, k):
        self.tree.query(self.Q, k)


class Storage(_OnOneTree):
    def time_save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.tree.save(Path(folder) / "tree.npz")
            fastknn.load(Path(folder) / "tree.npz")

    def time_pickle(self):
        pickle.loads(pickle.dumps(self.tree))


class Adapters(_OnOneTree):
    def setup(self):
        import dask.array

        from fastknn import dask as sharded
        from fastknn import scipy, sklearn

        super().setup()
        self.y, self.scipy_tree = labels_for(self.X), scipy.KDTree(self.X)
        self.model = sklearn.KNeighborsClassifier().fit(self.X, self.y)
        self.shards = sharded.build(dask.array.from_array(self.X, (100_000, 3)))

    def time_sklearn_fit_and_predict(self):
        self.model.fit(self.X, self.y).predict(self.Q)

    def time_sklearn_predict_one_row(self):
        self.model.predict(self.Q[:1])

    def time_sklearn_outlier_factor(self):
        fastknn.sklearn.LocalOutlierFactor().fit(self.Q)

    def time_scipy_count_neighbors(self):
        self.scipy_tree.count_neighbors(self.scipy_tree, [0.01, 0.02], weights=self.X[:, 0])

    def time_scipy_query(self):
        self.scipy_tree.query(self.Q, 10)

    def time_scipy_query_ball_point(self):
        self.scipy_tree.query_ball_point(self.Q, 0.02)

    def time_dask_query(self):
        self.shards.query(self.Q, 10)[1].compute(scheduler="synchronous")


class Frames:
    params = (["float64", "Int64", "Float64", "double[pyarrow]"],)
    param_names = ("dtype",)

    def setup(self, dtype):
        import pandas as pd

        self.frame = pd.DataFrame(np.random.default_rng(0).integers(0, 1000, (100_000, 20))).astype(dtype)

    def time_build(self, dtype):
        fastknn.build(self.frame, algorithm="brute")


class Earth:
    def setup(self):
        self.X, self.Q = (180 * A - 90 for A in points_and_queries("uniform", 200_000, 50_000, 2))

    def time_build_and_query(self):
        fastknn.build(self.X, metric="earth").query(self.Q)


class Flaws:
    params = (list(FLAWS), [3, 64])
    param_names = ("flaw", "d")

    def setup(self, flaw, d):
        self.X, self.Q = points_and_queries("normal", 30_000, 10_000 if d == 3 else 500, d, "f4", [flaw])

    def time_build_and_query(self, flaw, d):
        fastknn.build(self.X).query(self.Q, 1 if flaw == "near copies" else 5)


class Masks:
    params = ([1e-5, 0.5, 0.99], [10, 10_000])
    param_names = ("hidden", "m")

    def setup(self, hidden, m):
        X, self.Q = points_and_queries("uniform", 500_000, m, 2)
        self.tree, self.mask = fastknn.build(X), np.random.default_rng(0).random(len(X)) < hidden

    def time_query(self, hidden, m):
        self.tree.query(self.Q, 5, exclude=self.mask)

    def time_count(self, hidden, m):
        self.tree.count_radius(self.Q, 0.2, exclude=self.mask)


class TightBounds:
    def setup(self):
        self.X, self.Q = points_and_queries("uniform", 100_000, 500_000, 3)
        self.wide = points_and_queries("uniform", 50_000, 1, 24)[0]

    def time_queries_that_miss(self):
        fastknn.build(self.X).query(20 * self.Q, max_distance=0.01)

    def time_close_pairs_in_many_columns(self):
        fastknn.build(self.wide).query_pairs(1e-6)


class Once:
    params = ([3, 384], [1, 10, 100])
    param_names = ("d", "m")

    def setup(self, d, m):
        self.X, self.Q = points_and_queries("normal", 3_000_000 // d, m, d, "f4")

    def time_nearest(self, d, m):
        fastknn.nearest(self.X, self.Q, 10)


class SmallCalls:
    def setup(self):
        self.X, Q = points_and_queries("uniform", 100_000, 1000, 3)
        self.tree, self.points, self.mask = fastknn.build(self.X), list(Q), np.arange(len(self.X)) % 10 == 0

    def time_with_options(self):
        for q in self.points:
            self.tree.query(q, np.int64(3), max_distance=0.02, exclude=self.mask)

    def time_radius(self):
        for q in self.points:
            self.tree.query_radius(q, 0.03)

    def time_small_trees(self):
        for start in range(1000):
            fastknn.build(self.X[start : start + 100])


class Numba:
    def setup(self):
        import numba

        import fastknn.numba

        @numba.njit
        def search_each(tree, Q):
            return sum([tree.query(q, 10)[1][0] for q in Q])

        X, self.Q = points_and_queries("uniform", 100_000, 30_000, 3)
        self.tree, self.search_each = fastknn.build(X), search_each
        search_each(self.tree, self.Q)

    def time_query(self):
        self.search_each(self.tree, self.Q)


class Changes:
    def setup(self):
        self.X = points_and_queries("sorted", 400_000, 1, 3)[0]

    def time_search_and_add_each(self):
        tree = fastknn.build(self.X[:0])
        for point in self.X[::8]:
            tree.query(point)
            tree.add(point)

    def time_sliding_window(self):
        tree = fastknn.build(self.X[:200_000])
        for rows in np.arange(200_000).reshape(20, -1):
            tree.query(self.X[200_000 + rows], 5)
            tree.replace(rows, self.X[200_000 + rows])
