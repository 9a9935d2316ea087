"""Turn what users pass into clean arrays and numbers, or into an error that names the cause."""

import math
import operator
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from ._kernels import engine
from ._results import Array, Floats

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 65_535
LARGEST_SAFE_INTEGER = 2**53
SHORT_FRAME = 100  # rows; looking at a frame's types costs as much as converting that many
KIND_NAMES = {"c": "complex data", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "time spans"}


def first_row(bad: Array) -> int:
    """The first row of a boolean array that holds a True; a 1-d array has a row per entry."""
    return int(np.argmax(bad.reshape(-1, bad.shape[-1] if bad.ndim > 1 else 1).any(axis=1)))


def refuse(name: str, cause: str, bad: Array, one_row: bool = False) -> NoReturn:
    raise ValueError(f"{name} has {cause} in row {0 if one_row else first_row(bad)}")


def is_missing(value: object) -> bool:
    """None, NaN, NaT, or pandas' NA, whose comparisons give NA again."""
    differs = value != value
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)


def _column_keys(frame: Any) -> Any:
    """Arrow's `columns` are the arrays themselves."""
    return frame.column_names if hasattr(type(frame), "column_names") else frame.columns


def column_names(values: Any) -> list[str] | None:
    """The names of a data frame's columns, or None for anything else."""
    return list(map(str, _column_keys(values))) if hasattr(type(values), "columns") else None


def _from_objects(array: Array, name: str, one_row: bool) -> Floats:
    kinds = set(map(type, array.flat))
    if not all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        for value in array.flat:
            if not isinstance(value, Real | Decimal | np.bool_) and (np.ndim(value) or not is_missing(value)):
                raise TypeError(
                    f"{name} must hold real numbers, not {'text' if isinstance(value, str) else type(value).__name__}"
                )
        array = np.where(np.vectorize(is_missing)(array), np.nan, array)
    if any(issubclass(kind, Integral) for kind in kinds):
        inexact = np.vectorize(lambda v: isinstance(v, Integral) and not _float_holds(int(v)))(array)
        if inexact.any():
            refuse(name, "an integer that float64 cannot hold exactly", inexact, one_row)
    return array.astype(np.float64)


def _is_below(floats: Floats, magnitude: float) -> bool:
    return engine.peak(floats if floats.ndim == 2 else floats.reshape(-1)) < magnitude


def _float_holds(value: int) -> bool:
    return value.bit_length() <= 1023 and int(float(value)) == value


def _from_wide_integers(array: Array, name: str, one_row: bool) -> Floats:
    floats = array.astype(np.float64)
    if not _is_below(floats, LARGEST_SAFE_INTEGER):
        overflows = floats >= float(np.iinfo(array.dtype).max)
        inexact = overflows | (np.where(overflows, 0, floats).astype(array.dtype) != array)
        if inexact.any():
            refuse(name, "an integer that float64 cannot hold exactly", inexact, one_row)
    return floats


def _from_frame(frame: Any, name: str) -> Array:
    """Column by column, since a frame's own conversion rounds large integers and boxes mixed types."""
    columns = [
        as_reals(frame.iloc[:, place] if hasattr(frame, "iloc") else frame[key], name)
        for place, key in enumerate(_column_keys(frame))
    ]
    return np.stack(columns).T if columns else np.empty((len(frame), 0))


def as_array(values: Any, name: str) -> Array:
    """An ndarray of any dtype; a view of `values` if it can be."""
    if type(values) is np.ndarray:
        return values
    if hasattr(type(values), "nnz"):
        raise TypeError(f"{name} is a sparse matrix; pass a dense array, such as {name}.toarray()")
    is_frame = hasattr(type(values), "columns")
    if is_frame and len(values) > SHORT_FRAME and len(set(getattr(values, "dtypes", ()))) != 1:
        return _from_frame(values, name)
    if isinstance(values, list | tuple) and values and isinstance(values[0], np.ma.MaskedArray):
        values = np.ma.stack(values)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        refuse(name, "a masked entry", np.ma.getmaskarray(values), name != "y" and values.ndim == 1)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    may_be_mixed = is_frame or isinstance(values, list | tuple)
    if may_be_mixed and array.dtype == np.float64 and not _is_below(array, LARGEST_SAFE_INTEGER):
        # NumPy may have rounded integers that stood beside floats.
        return _from_frame(values, name) if is_frame else np.asarray(values, object)
    return array


def as_reals(values: Any, name: str, is_points: bool = False) -> Array:
    """An aligned, native array: float32 if that holds the type exactly, else float64. Missing values become NaN."""
    array = as_array(values, name)
    kind, size = array.dtype.kind, array.dtype.itemsize
    one_row = is_points and array.ndim == 1
    if kind == "O":
        return _from_objects(array, name, one_row)
    if kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {KIND_NAMES.get(kind, array.dtype)}")
    if kind != "f" and size > 4:
        return _from_wide_integers(array, name, one_row)
    dtype = np.float32 if size <= (4 if kind == "f" else 2) else np.float64
    return array if array.dtype == dtype and array.flags.aligned else array.astype(dtype)


def as_rounded(values: Any, name: str) -> Array:
    """Like `as_reals`, but an integer that float64 cannot hold is rounded."""
    array = as_array(values, name)
    if array.dtype.kind == "O":
        return as_reals(np.frompyfunc(lambda v: float(v) if isinstance(v, Integral) else v, 1, 1)(array), name)
    return array.astype(np.float64) if array.dtype.kind in "iu" and array.itemsize > 4 else as_reals(array, name)


def require_finite(points: Array, name: str) -> None:
    if not _is_below(points, math.inf):
        row = first_row(~np.isfinite(points))
        raise ValueError(f"{name} must be finite, but has NaN, inf or a missing value in row {row}")


def as_points(values: Any) -> Array:
    """The (n, d) points of a tree, not yet checked for NaN."""
    array = as_array(values, "X")
    if array.ndim == 2:
        if len(array) > MAX_ROWS or array.shape[1] > MAX_COLUMNS:
            raise ValueError(f"X has shape {array.shape}; a tree holds up to {MAX_ROWS} rows and {MAX_COLUMNS} columns")
        if array.size:
            return as_reals(array, "X")
    as_reals(array[..., :1] if array.ndim else array, "X")  # a wrong type is the better message
    raise ValueError(f"X must have shape (n, d) with at least one row and one column, not {array.shape}")


def as_queries(values: Any, d: int, columns: list[str] | None) -> tuple[Array, tuple[int, ...]]:
    """Finite (m, d) queries, and the shape that the m had."""
    if columns is not None:
        require_columns(values, columns)
    array = as_reals(values, "Q", is_points=True)
    if array.ndim == 0 or array.shape[-1] != d:
        raise ValueError(f"Q must have shape (..., {d}), like the tree's {d} columns, not {array.shape}")
    queries = array.reshape(-1, d)
    require_finite(queries, "Q")
    return queries, array.shape[:-1]


def require_columns(values: Any, columns: list[str]) -> None:
    names = column_names(values)
    if names is None and hasattr(values, "iloc") and set(map(str, values.index)) == set(columns):
        names = list(map(str, values.index))  # one row of a frame
    if names is not None and names != columns:
        raise ValueError(f"Q has the columns {names}, but the tree was built on {columns}, in that order")


def as_bounds(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    """A flat array of one bound, or of one per query."""
    if type(values) is float and values >= 0:
        return np.array([values])
    bounds = as_rounded(values, name)
    if not (bounds >= 0).all():
        where = f" in row {int(np.argmin(bounds >= 0))}" if bounds.ndim else ""
        raise ValueError(f"{name} must be >= 0, but is negative or NaN{where}")
    try:
        spread = np.broadcast_to(bounds, shape)
    except ValueError:
        raise ValueError(f"{name} must be a scalar or one per query, shape {shape}, not {bounds.shape}") from None
    return np.array(bounds if bounds.size == 1 else spread, np.float64, order="C").reshape(-1)


def as_hidden(exclude: Any, n: int) -> Array | None:
    if exclude is None:
        return None
    hidden = as_array(exclude, "exclude")
    if hidden.dtype != np.bool_ or hidden.shape != (n,):
        raise ValueError(f"exclude must be {n} booleans, one per row, not {hidden.dtype} of shape {hidden.shape}")
    return np.ascontiguousarray(hidden)


def as_integer(value: Any, name: str, least: float = 1) -> int:
    if type(value) is not int and (
        isinstance(value, bool | np.bool_) or not hasattr(value, "__index__") or np.ndim(value)
    ):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def as_workers(workers: Any) -> int | None:
    if workers is None:
        return None
    count = as_integer(workers, "workers", -math.inf)
    if count < 1 and count != -1:
        raise ValueError(f"workers must be positive, -1 or None, not {count}")
    return count


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return str(value)
