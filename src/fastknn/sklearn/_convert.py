"""Between scikit-learn's ways and fastknn's: metrics, points and lists of neighbours."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from .._index import SPHERES
from .._inputs.arrays import as_reals
from .._inputs.points import Schema, in_column_order, schema_of
from .._kernels import engine
from .._results import Array

METRICS = {
    **dict.fromkeys(["minkowski", "p"], "minkowski"),
    **dict.fromkeys(["euclidean", "l2", "seuclidean"], "euclidean"),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], "manhattan"),
    **dict.fromkeys(["chebyshev", "infinity"], "chebyshev"),
    "cosine": "cosine",
    "haversine": "haversine",
}
PARAMETERS = {"minkowski": {"p", "w"}, "p": {"p", "w"}, "seuclidean": {"V"}}

WIDEST_DENSIFIED = 4096
ALWAYS_DENSIFIED_VALUES = 1 << 23
DENSE_VALUES_PER_ENTRY = 48  # in a larger matrix; it then takes 32 times the memory


def tree_options(metric: Any, parameters: dict[str, Any], columns: list[str] | None) -> dict[str, Any] | None:
    """fastknn's arguments for a metric; None if it lacks it."""
    if not isinstance(metric, str) or metric not in METRICS or parameters.keys() - PARAMETERS.get(metric, set()):
        return None
    options: dict[str, Any] = {"metric": METRICS[metric]}
    if metric == "seuclidean":
        variances = np.asarray(in_column_order(parameters.get("V", 0), columns, "V"), np.float64)
        return options | {"feature_weights": 1 / variances} if (variances > 0).all() else None
    if options["metric"] == "minkowski":
        p, w = parameters.get("p", 2), in_column_order(parameters.get("w"), columns, "w")
        if not isinstance(p, Real) or p < 1:
            return None
        if w is not None and (not np.any(w) or np.min(w) < 0 or (p == np.inf and not np.isin(w, (0, 1)).all())):
            return None
        options |= {"p": p, "feature_weights": w}
    return options


def checked_schema(X: Any, metric: Any) -> Schema:
    schema = schema_of(X, "X")
    if metric == "haversine":
        SPHERES["haversine"].require_schema(schema, "X")
    return schema


def is_too_sparse(X: Any) -> bool:
    """Whether it is sparse, and would be large if it were dense."""
    if not sparse.issparse(X):
        return False
    values = X.shape[0] * X.shape[-1]
    return X.shape[-1] > WIDEST_DENSIFIED or values > max(ALWAYS_DENSIFIED_VALUES, DENSE_VALUES_PER_ENTRY * X.nnz)


def as_dense_points(checked: Any) -> Array:
    return as_reals(checked.toarray() if sparse.issparse(checked) else checked, "X", rounds=True)


def is_clean(X: Any, d: int) -> bool:
    """scikit-learn's validation costs more than a search, so an array that it would pass as it is skips it."""
    return engine.is_table(X) and len(X) > 0 and X.shape[1] == d and engine.peak(X) < np.inf


def pieces(values: Array, offsets: Array) -> Array:
    bounds = offsets.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, bounds, bounds[1:])), object, len(bounds) - 1)
