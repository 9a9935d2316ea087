"""A metric's arguments, and the working coordinates in which it is a plain weighted norm."""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from .._inputs.arrays import as_reals, refuse, require_finite
from .._inputs.options import one_of, require_no_unit
from .._inputs.points import Schema, in_column_order
from .._kernels import engine
from .._results import Array, Floats
from .._runtime.threads import Team
from . import costs
from .sphere import SPHERES

POWERS = {
    "minkowski": 2.0,
    "euclidean": 2.0,
    "manhattan": 1.0,
    "chebyshev": math.inf,
    "cosine": 2.0,
    **dict.fromkeys(SPHERES, 2.0),
}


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
    """`weights` and `periods` have one entry per working column, or are None; `kept` lists those `d` columns."""

    kept: Array | None = None
    weights: Floats | None = None
    periods: Floats | None = None

    def __init__(
        self,
        name: str,
        p: Any,
        d: int,
        missing: Any = "raise",
        feature_weights: Any = None,
        boxsize: Any = None,
        columns: list[str] | None = None,
        stored: Array | None = None,
    ) -> None:
        """`stored` is the points, if a tree of them has been accepted before."""
        self.name = one_of(name, "metric", POWERS)
        self.p = POWERS[name]
        self.arguments: dict[str, Any] = {"metric": self.name, "p": None, "feature_weights": None, "boxsize": None}
        self.arguments["missing"] = one_of(missing, "missing", ("raise", "skip"))
        self.skips_missing = missing == "skip"
        self.sphere = SPHERES.get(name)
        self.on_sphere = name == "cosine" or self.sphere is not None
        if self.on_sphere:
            for argument, value in (("p", p), ("feature_weights", feature_weights), ("boxsize", boxsize)):
                if value is not None:
                    raise ValueError(f"metric={name!r} does not take {argument}")
            if self.sphere and d != 2:
                raise ValueError(f"metric={name!r} needs 2 columns in X, [latitude, longitude], not {d}")
            if self.sphere and stored is not None:
                self.sphere = self.sphere.admitting(stored)
        if p is not None:
            self._set_power(p)
        if feature_weights is not None:
            self._set_weights(_per_column(feature_weights, "feature_weights", d, columns))
        if boxsize is not None:
            self._set_box(_per_column(boxsize, "boxsize", d, columns, allows_scalar=True))
        self.d = 3 if self.sphere else d if self.kept is None else len(self.kept)
        report = "angle" if self.sphere else "cosine" if self.on_sphere else "norm"
        self.compiled = engine.OwnedMetric(
            self.d, self.p, report, self.kept, self.weights, self.periods, self.sphere, self.skips_missing
        )
        self.keeps_lengths = self.compiled.keeps_lengths
        self.stores_as_given = self.compiled.keeps_coordinates or self.keeps_lengths
        self.keeps_values = not self.on_sphere and self.periods is None  # and at most drops columns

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

    def find_missing(self, points: Array) -> Array:
        """The rows that `missing="skip"` skips."""
        is_missing: Any = np.zeros(len(points), np.bool_)
        if engine.peak(points) == math.inf:
            is_missing = ~np.isfinite(points).all(axis=1)
        return is_missing | ~points.any(axis=1) if self.name == "cosine" else is_missing

    def require_points(self, points: Array, name: str, columns: list[str] | None) -> None:
        """Name the first row that the engine would refuse."""
        if not self.skips_missing:
            require_finite(points, name, columns)
            if self.name == "cosine" and (is_zero := self.find_missing(points)).any():
                refuse(name, "has no cosine distance, being all zeros", is_zero[:, None])
        if self.sphere:
            self.sphere.require_angles(np.where(self.find_missing(points)[:, None], 0, points), name)

    def to_stored(self, points: Array, workers: int | None) -> Array:
        """What an index is built from."""
        return points if self.stores_as_given else self.embed(points, workers)

    def embed(self, points: Array, workers: int | Team | None) -> Array:
        """The working coordinates."""
        if self.compiled.keeps_coordinates:
            return points
        working = np.empty((len(points), self.d))
        seconds = points.size * (costs.SPHERE_SECONDS if self.sphere else costs.EMBED_SECONDS)
        team = workers if isinstance(workers, Team) else Team(seconds, workers)
        team.run_ranges(partial(self.compiled.embed, points, working), len(points))
        return working.astype(points.dtype, copy=False) if self.keeps_values else working
