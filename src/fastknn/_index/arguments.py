"""The arguments of `build`, checked."""

from functools import lru_cache
from typing import Any

from .._inputs.options import as_integer, as_workers, one_of
from .._inputs.points import Schema
from .._kernels import engine
from .._results import Array
from .build import Layout
from .metric import Metric
from .table import Table


def _read(
    d: int, metric: Any, p: Any, algorithm: Any, split: Any, leaf_size: Any, *others: Any
) -> tuple[Metric, Layout]:
    layout = Layout(
        one_of(algorithm, "algorithm", ("auto", "kd_tree", "brute")),
        one_of(split, "split", engine.RULES),
        None if leaf_size is None else as_integer(leaf_size, "leaf_size"),
    )
    return Metric(metric, p, d, *others), layout


_read_once = lru_cache(typed=True)(_read)  # checking them costs more than building a small tree


def read_arguments(
    points: Array,
    schema: Schema,
    metric: Any = "minkowski",
    p: Any = None,
    feature_weights: Any = None,
    boxsize: Any = None,
    algorithm: Any = "auto",
    split: Any = "auto",
    leaf_size: Any = None,
    missing: Any = "raise",
    *,
    was_stored: bool = False,
) -> tuple[Metric, Layout]:
    """What was stored has been accepted once, so no likely mistake refuses it."""
    scalars = points.shape[1], metric, p, algorithm, split, leaf_size, missing
    read = None
    if feature_weights is None and boxsize is None and not was_stored:
        try:  # noqa: SIM105 - `suppress` would cost more than the cache saves
            read = _read_once(*scalars)
        except TypeError:  # it cannot be hashed, or is refused again below
            pass
    read = read or _read(*scalars, feature_weights, boxsize, schema.columns, points if was_stored else None)
    if read[0].sphere and not was_stored:
        read[0].require_schema(schema, "X")
    return read


def make_table(
    points: Array, schema: Schema, *, workers: Any = None, was_stored: bool = False, **arguments: Any
) -> Table:
    metric, layout = read_arguments(points, schema, **arguments, was_stored=was_stored)
    return Table(points, metric, layout, schema, as_workers(workers), was_stored)
