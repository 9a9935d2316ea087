"""Arrays of real numbers, from any container, with no value changed on the way."""

import math
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from operator import length_hint
from typing import Any, NoReturn

import numpy as np

from .._kernels import engine
from .._results import Array, Floats
from . import containers

LARGEST_SAFE_INTEGER = 2**53
INEXACT_INTEGER = "has an integer that float64 cannot hold exactly"
KIND_NAMES = {"c": "complex data", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "time spans"}


def refuse(name: str, cause: str, bad: Array, columns: Sequence[str] | None = None) -> NoReturn:
    """Name the first True entry. A lone point is row 0; in any other 1-d array, each entry is a row."""
    width = bad.shape[-1] if bad.ndim > 1 or (bad.ndim and name == "Q") else 1
    row, column = divmod(int(np.argmax(bad)), width)
    raise ValueError(f"{name} {cause} in row {row}" + (f", column {columns[column]!r}" if columns else ""))


def is_missing(value: object) -> bool:
    """None, NaN, NaT, or pandas' NA, whose comparisons give NA again."""
    differs = value != value
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)


def is_below(floats: Array, magnitude: float) -> bool:
    """False also if there is a NaN."""
    return engine.peak(floats if floats.ndim == 2 else floats.reshape(-1)) < magnitude


def require_finite(points: Array, name: str, columns: Sequence[str] | None = None) -> None:
    if not is_below(points, math.inf):
        refuse(name, "must be finite, but has NaN, inf or a missing value", ~np.isfinite(points), columns)


def _hides_entries(values: Any) -> bool:
    return any(isinstance(part, np.ndarray) and np.ma.is_masked(part) for part in containers.wrappers_in(values))


def require_unmasked(values: Any, name: str) -> None:
    if _hides_entries(values):
        is_array = isinstance(values, np.ndarray)
        masked = np.ma.getmask(values) if is_array else [[_hides_entries(row)] for row in values]
        refuse(name, "has a masked entry", np.asarray(masked))


def masks_as_nan(values: Any) -> Any:
    if not _hides_entries(values):
        return values
    if not isinstance(values, np.ndarray):
        return list(map(masks_as_nan, values))
    return np.where(np.ma.getmaskarray(values), np.nan, as_reals(np.ma.filled(values, 0), "a masked array"))


def _float_holds(value: Any) -> bool:
    return not isinstance(value, Integral) or (int(value).bit_length() <= 1023 and float(value) == int(value))


def as_array(values: Any, name: str) -> Array:
    """An ndarray of any dtype: a view if it can be, and objects if floats would round an integer."""
    if type(values) is np.ndarray:
        return values
    if hasattr(type(values), "nnz"):
        raise TypeError(f"{name} is a sparse matrix; pass a dense array, such as {name}.toarray()")
    require_unmasked(values, name)
    try:
        array = containers.to_numpy(values)
    except ValueError as error:
        lengths = list(map(length_hint, values))
        causes = (f"row {row} has length {n}, not {lengths[0]}" for row, n in enumerate(lengths) if n != lengths[0])
        raise ValueError(f"{name} is not a rectangular array: {next(causes, error)}") from None
    may_be_rounded = array.dtype == np.float64 and not isinstance(getattr(values, "dtype", None), np.dtype)
    if may_be_rounded and not is_below(array, LARGEST_SAFE_INTEGER):
        large = np.abs(array) >= LARGEST_SAFE_INTEGER
        if large.any() and not all(map(_float_holds, (objects := containers.to_objects(values))[large])):
            return objects
    return array


def _from_objects(objects: Array, name: str, rounds: bool) -> Array:
    kinds = set(map(type, objects.flat))
    if any(issubclass(kind, np.ndarray | list | tuple) for kind in kinds):
        return as_reals(objects.tolist(), name, rounds)  # a column of vectors
    if not all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        for value in objects.flat:
            if not isinstance(value, Real | Decimal | np.bool_) and (np.ndim(value) or not is_missing(value)):
                kind_name = "text" if isinstance(value, str) else type(value).__name__
                raise TypeError(f"{name} must hold real numbers, not {kind_name}")
        objects = np.where(np.vectorize(is_missing)(objects), np.nan, objects)
    if not rounds and any(issubclass(kind, Integral) for kind in kinds):
        exact = np.vectorize(_float_holds)(objects)
        if not exact.all():
            refuse(name, INEXACT_INTEGER, ~exact)
    return objects.astype(np.float64)


def _from_wide_integers(integers: Array, name: str) -> Floats:
    floats = integers.astype(np.float64)
    if not is_below(floats, LARGEST_SAFE_INTEGER):
        overflows = floats >= float(np.iinfo(integers.dtype).max)
        inexact = overflows | (np.where(overflows, 0, floats).astype(integers.dtype) != integers)
        if inexact.any():
            refuse(name, INEXACT_INTEGER, inexact)
    return floats


def _from_table(table: Any, keys: Sequence[Any], name: str, rounds: bool) -> Array:
    def column(place: int) -> Array:
        return as_reals(containers.column_at(table, keys, place), f"{name}, column {str(keys[place])!r},", rounds)

    dtypes = containers.column_dtypes(table, keys)
    if dtypes is not None and all(dtype.kind in "fiub" for dtype in set(dtypes)):
        floats = as_reals(containers.frame_to_numpy(table, np.result_type(np.float32, *set(dtypes))), name)
        wide_integers = {dtype for dtype in set(dtypes) if dtype.kind in "iu" and dtype.itemsize > 4}
        if wide_integers and not rounds and not is_below(floats, LARGEST_SAFE_INTEGER):
            for place in np.flatnonzero([dtype in wide_integers for dtype in dtypes]).tolist():
                column(place)  # refuses an integer that was rounded
        return floats
    columns = [column(place) for place in range(len(keys))]
    if len(columns) == 1 and columns[0].ndim == 2:
        return columns[0]
    for key, values in zip(keys, columns, strict=True):
        if values.ndim > (table.ndim if isinstance(table, np.ndarray) else 1):
            raise TypeError(f"{name} has vectors in column {str(key)!r}; pass that column alone")
    return np.moveaxis(np.stack(columns), 0, -1) if columns else np.empty((len(table), 0))


def as_reals(values: Any, name: str, rounds: bool = False) -> Array:
    """An aligned, native array: float32 if that holds the type exactly, else float64. Missing values become NaN.

    An integer that float64 cannot hold is refused, unless `rounds`.
    """
    values = containers.in_memory(values)
    if (keys := containers.column_keys(values)) is not None:
        return _from_table(values, keys, name, rounds)
    array = as_array(values, name)
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "O":
        return _from_objects(array, name, rounds)
    if kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {KIND_NAMES.get(kind, array.dtype)}")
    if kind != "f" and size > 4 and not rounds:
        return _from_wide_integers(array, name)
    wanted = np.float32 if size <= (4 if kind == "f" else 2) else np.float64
    is_ready = array.dtype.type is wanted and array.dtype.isnative and array.flags.aligned  # long double can == float64
    return array if is_ready else array.astype(wanted)
