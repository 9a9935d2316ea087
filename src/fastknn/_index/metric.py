"""A metric's arguments, and the working coordinates in which it is a plain weighted norm."""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from .._inputs.arrays import as_reals
from .._inputs.options import one_of, require_no_unit
from .._inputs.points import Schema, in_column_order
from .._kernels import geometry
from .._results import Array, Floats
from .._runtime.threads import run_ranges, threads_for
from .sphere import SPHERES

POWERS = {
    "minkowski": 2.0,
    "euclidean": 2.0,
    "manhattan": 1.0,
    "chebyshev": math.inf,
    "cosine": 2.0,
    **dict.fromkeys(SPHERES, 2.0),
}
VALUES_PER_TASK = 1 << 20


def _per_column(values: Any, name: str, d: int, columns: list[str] | None, allows_scalar: bool = False) -> Floats:
    values = in_column_order(values, columns, name)
    require_no_unit(values, name)
    array = as_reals(values, name)
    if array.shape != (d,) and not (allows_scalar and array.ndim == 0):
        raise ValueError(f"{name} must hold {d} values, one per column, not shape {array.shape}")
    if not (array >= 0).all():
        raise ValueError(f"{name} must be >= 0, but is negative or NaN in column {np.argmin(array >= 0)}")
    return np.full(d, array, np.float64)


class Metric:
    """`weights` and `periods` have one entry per working column, or are None; `kept` lists those columns."""

    kept: Array | None = None
    weights: Floats | None = None
    periods: Floats | None = None

    def __init__(
        self, name: str, p: Any, feature_weights: Any, boxsize: Any, d: int, columns: list[str] | None = None
    ) -> None:
        self.name = one_of(name, "metric", POWERS)
        self.p = POWERS[name]
        self.arguments: dict[str, Any] = {"metric": self.name, "p": None, "feature_weights": None, "boxsize": None}
        self.sphere = SPHERES.get(name)
        self.on_sphere = name == "cosine" or self.sphere is not None
        if self.on_sphere:
            for argument, value in (("p", p), ("feature_weights", feature_weights), ("boxsize", boxsize)):
                if value is not None:
                    raise ValueError(f"metric={name!r} does not take {argument}")
            if self.sphere and d != 2:
                raise ValueError(f"metric={name!r} needs 2 columns in X, [latitude, longitude], not {d}")
        if p is not None:
            self._set_power(p)
        if feature_weights is not None:
            self._set_weights(_per_column(feature_weights, "feature_weights", d, columns))
        if boxsize is not None:
            self._set_box(_per_column(boxsize, "boxsize", d, columns, allows_scalar=True))
        self.keeps_coordinates = not self.on_sphere and self.kept is None and self.periods is None

    def _set_power(self, p: Any) -> None:
        if not isinstance(p, Real):
            raise TypeError(f"p must be a real number, not {p!r}")
        if not float(p) >= 1:
            raise ValueError(f"p must be at least 1, or inf, not {p}")
        if self.name != "minkowski" and p != self.p:
            raise ValueError(f"p={p} contradicts metric={self.name!r}, which has p={self.p:g}")
        self.p = self.arguments["p"] = float(p)

    def _set_weights(self, weights: Floats) -> None:
        if not weights.any() or np.isinf(weights).any():
            raise ValueError("feature_weights must be finite, and not all 0")
        self.arguments["feature_weights"] = weights.tolist()
        if not weights.all():
            self.kept = np.flatnonzero(weights)
            weights = weights[self.kept]
        if (weights != 1).any():
            if self.p == math.inf:
                raise ValueError("with p=inf, feature_weights must be 0 or 1; scale the columns of X instead")
            self.weights = weights

    def _set_box(self, sides: Floats) -> None:
        self.arguments["boxsize"] = sides.tolist()
        periods = np.where(sides == 0, np.inf, sides)[slice(None) if self.kept is None else self.kept]
        if np.isfinite(periods).any():
            self.periods = periods

    @property
    def roots(self) -> Floats | float:
        """What each working column is multiplied by."""
        return 1.0 if self.weights is None else self.weights ** (1 / self.p)

    def require_schema(self, schema: Schema, name: str) -> None:
        if self.sphere:
            self.sphere.require_schema(schema, name)

    def embed(self, points: Array, name: str, workers: int | None) -> Array:
        """The working coordinates of finite points."""
        if self.kept is not None:
            points = points[:, self.kept]
        if not self.on_sphere and self.periods is None:
            return points
        n, d = points.shape
        working = np.empty((n, 3 if self.sphere else d))
        if self.sphere:
            self.sphere.require_angles(points, name)
            convert = partial(geometry.to_sphere, points, working, self.sphere.unit == "degrees")
        elif self.name == "cosine":
            convert = partial(geometry.to_unit_length, points, working)
        else:
            convert = partial(geometry.wrap, points, working, self.periods)
        threads = threads_for(points.size * (2e-8 if self.sphere else 2e-9), workers)
        for zero_row in run_ranges(convert, n, threads, VALUES_PER_TASK // d):
            if zero_row is not None:
                raise ValueError(f"{name} is all zeros in row {zero_row}, which has no cosine distance")
        return working
