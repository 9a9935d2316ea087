"""The estimators that take no y, and the graph functions."""

from typing import Any

from sklearn import neighbors
from sklearn.neighbors import kneighbors_graph as graph_of_nearest
from sklearn.neighbors import radius_neighbors_graph as graph_within_radius

from ._base import NearestOnFastknn, WithinOnFastknn


class NearestNeighbors(NearestOnFastknn, WithinOnFastknn, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors` on fastknn."""


class KNeighborsTransformer(NearestOnFastknn, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer` on fastknn."""


class RadiusNeighborsTransformer(WithinOnFastknn, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer` on fastknn."""


class LocalOutlierFactor(NearestOnFastknn, neighbors.LocalOutlierFactor):
    """`sklearn.neighbors.LocalOutlierFactor` on fastknn."""


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.kneighbors_graph` on fastknn."""
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    fitted = X if hasattr(type(X), "kneighbors") else NearestNeighbors(n_neighbors=n_neighbors, **search).fit(X)
    return graph_of_nearest(fitted, n_neighbors, mode=mode, include_self=include_self, **search)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.radius_neighbors_graph` on fastknn."""
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    fitted = X if hasattr(type(X), "radius_neighbors") else NearestNeighbors(radius=radius, **search).fit(X)
    return graph_within_radius(fitted, radius, mode=mode, include_self=include_self, **search)
