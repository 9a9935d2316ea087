"""X and Q: their shapes, and the column names and unit in which they must agree."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._kernels import engine
from .._results import Array
from . import containers
from .arrays import as_reals, masks_as_nan


class Schema(NamedTuple):
    """What a container says of its points besides their values."""

    columns: list[str] | None = None
    unit: str | None = None


NO_SCHEMA = Schema()


def schema_of(values: Any, name: str) -> Schema:
    if type(values) is np.ndarray and values.dtype.names is None:
        return NO_SCHEMA
    keys = containers.column_keys(values)
    if keys is None:
        return Schema(None, containers.unit_of(values, name))
    columns = list(map(str, keys))
    if hasattr(type(values), "dtype") and _counts_up(columns, "f"):
        columns = [column[1:] for column in columns]  # default labels in a record array, but names in a frame
    return Schema(columns)


def _counts_up(labels: list[str], prefix: str) -> bool:
    return all(label == f"{prefix}{place}" for place, label in enumerate(labels))


def _go_by_position(labels: list[str], columns: list[str]) -> bool:
    """The default labels of pandas and polars are not names. They only tell when they were put in another order."""
    either_is_default = any(_counts_up(side, prefix) for side in (labels, columns) for prefix in ("", "column_"))
    return labels == columns or (either_is_default and set(labels) != set(columns))


def _series_labels(values: Any) -> list[str] | None:
    return list(map(str, values.index)) if hasattr(type(values), "iloc") and values.ndim == 1 else None


def require_same_unit(unit: str | None, tree_unit: str | None) -> None:
    if unit and tree_unit and unit != tree_unit:
        raise ValueError(f"the queries have the unit {unit}, but the tree was built in {tree_unit}")


def require_same_schema(Q: Any, tree_schema: Schema, name: str = "Q") -> Schema:
    """Returns Q's own."""
    schema, columns = schema_of(Q, name), tree_schema.columns
    require_same_unit(schema.unit, tree_schema.unit)
    if columns is not None:
        labels = schema.columns
        if labels is None and set(_series_labels(Q) or ()) == set(columns):
            labels = _series_labels(Q)  # one row of a frame
        if labels is not None and not _go_by_position(labels, columns):
            raise ValueError(f"{name} has the columns {labels}, but the tree was built on {columns}, in that order")
    return schema


def in_column_order(values: Any, columns: list[str] | None, name: str) -> Any:
    """Match a Series or a dict of one value per column to the columns, by name. Anything else is left as it is."""
    is_mapping = isinstance(values, Mapping)
    labels = list(map(str, values)) if is_mapping else _series_labels(values)
    if labels is None:
        return values
    if not is_mapping and (columns is None or _go_by_position(labels, columns)):
        return values
    if columns is None:
        raise TypeError(f"{name} is a dict, but X has no column names to match it to")
    if sorted(labels) != sorted(set(columns)):
        raise ValueError(f"{name} names {labels}, but must name each of the columns {columns} once")
    by_name = {str(label): value for label, value in values.items()}
    return [by_name[column] for column in columns]


def require_table_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"X must have shape (n, d) with at least one column, not {shape}")


def _require_size(shape: tuple[int, ...]) -> None:
    if len(shape) == 2 and (shape[0] > engine.MAX_ROWS or shape[1] > engine.MAX_COLUMNS):
        raise ValueError(
            f"X has shape {shape}; a tree holds up to {engine.MAX_ROWS} rows and {engine.MAX_COLUMNS} columns"
        )


def as_points(X: Any, missing: Any = "raise") -> tuple[Array, Schema]:
    """The (n, d) points of a tree, not yet checked for NaN."""
    if engine.is_table(X):
        return X, NO_SCHEMA
    X = containers.in_memory(X)
    _require_size(getattr(X, "shape", ()))  # before a copy that might not fit
    points, schema = as_reals(masks_as_nan(X) if missing == "skip" else X, "X"), schema_of(X, "X")
    require_table_shape(points.shape)
    _require_size(points.shape)
    is_one_column_of_vectors = schema.columns is not None and len(schema.columns) != points.shape[1]
    return points, NO_SCHEMA if is_one_column_of_vectors else schema


def as_numbers(X: Any) -> tuple[Array, Schema]:
    """The same, but an array of numbers keeps its type, so that it can be converted a part at a time."""
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "fiub" or np.ma.is_masked(X):
        return as_points(X)
    _require_size(X.shape)
    require_table_shape(X.shape)
    return np.asarray(X), schema_of(X, "X")


def as_points_to_copy(X: Any, missing: Any) -> tuple[Array, Schema]:
    """The same, but an array of 8- or 16-bit numbers keeps its type, since an index widens them as it copies."""
    is_narrow = type(X) is np.ndarray and X.itemsize < 4 and missing == "raise"
    return as_numbers(X) if is_narrow else as_points(X, missing)


def require_width(shape: tuple[int, ...], d: int) -> None:
    if shape[-1:] != (d,):
        raise ValueError(f"Q must have shape (..., {d}), like the tree's {d} columns, not {shape}")


def as_new_points(X: Any, tree_schema: Schema, d: int, skips_missing: bool) -> tuple[Array, Schema]:
    """One point or a table of them, for a tree that exists."""
    X = containers.in_memory(X)
    schema = require_same_schema(X, tree_schema, "X")
    points = as_reals(masks_as_nan(X) if skips_missing else X, "X")
    if points.shape == (0,):  # an empty list of points
        points = points.reshape(0, d)
    if points.ndim > 2 or points.shape[-1:] != (d,):
        raise ValueError(f"X must be one point or have shape (m, {d}), like the tree's columns, not {points.shape}")
    return points, schema


def as_queries(Q: Any, d: int) -> tuple[Array, tuple[int, ...]]:
    """(m, d) queries, not yet checked for NaN, and the shape that the m had."""
    array = as_reals(Q, "Q")
    require_width(array.shape, d)
    return array.reshape(-1, d), array.shape[:-1]
