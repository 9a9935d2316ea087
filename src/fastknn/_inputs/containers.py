"""How pandas, polars, Arrow, Dask and the unit libraries spell what fastknn asks of them. None is imported."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._results import Array

NO_UNIT = ("", "None", "dimensionless")


def in_memory(values: Any) -> Any:
    """A Dask collection is computed, once."""
    return values.compute() if hasattr(type(values), "compute") else values


def column_keys(values: Any) -> Sequence[Any] | None:
    """The column labels of a data frame or a record array; None for anything else."""
    kind = type(values)
    if hasattr(kind, "columns") and hasattr(kind, "__array__") and len(values.shape) == 2:
        return values.column_names if hasattr(kind, "column_names") else values.columns  # Arrow's are the arrays
    return getattr(getattr(values, "dtype", None), "names", None)


def column_at(table: Any, keys: Sequence[Any], place: int) -> Any:
    return table.iloc[:, place] if hasattr(type(table), "iloc") else table[keys[place]]  # pandas' keys can repeat


def column_dtypes(table: Any, keys: Sequence[Any]) -> list[np.dtype] | None:
    """NumPy's type for each column of a frame that converts itself in one call; None for another table."""
    if not hasattr(type(table), "dtypes"):
        return None
    own_types = list(table.dtypes)
    translations = {}
    for own_type, place in dict(zip(own_types, range(len(keys)), strict=True)).items():
        if isinstance(own_type, np.dtype):
            translations[own_type] = own_type
        else:
            empty = np.asarray(column_at(table, keys, place)[:0])
            translations[own_type] = empty.dtype if empty.ndim == 1 else np.dtype(object)
    return [translations[own_type] for own_type in own_types]


def frame_to_numpy(frame: Any, dtype: np.dtype) -> Array:
    """Missing values become NaN. Asked through NumPy, pandas would box a mix of types first."""
    return frame.to_numpy(dtype) if hasattr(type(frame), "iloc") else np.asarray(frame, dtype)


def to_numpy(values: Any) -> Array:
    """Arrow's own conversion fills the gaps of a dictionary column with other entries."""
    if hasattr(type(values), "chunks") and hasattr(getattr(values, "type", None), "index_type"):
        values = values.cast(values.type.value_type)
    return np.asarray(values)


def to_objects(values: Any) -> Array:
    """The entries as Python objects, which no common type has rounded or spelled out."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(type(values), method):
            return np.array(getattr(values, method)(), object)
    return np.array(values, object)


def take_rows(values: Any, rows: Array) -> Any:
    """By position, in a container of the same kind. The others are not read."""
    if isinstance(values, list | tuple):
        return [values[row] for row in rows.tolist()]
    return values.take(rows) if hasattr(type(values), "take") and not isinstance(values, np.ndarray) else values[rows]


def can_take_rows(values: Any) -> bool:
    kind = type(values)
    return isinstance(values, list | tuple | np.ndarray) or any(
        hasattr(kind, method) for method in ("iloc", "to_pylist", "gather_every", "isna")
    )


def _may_be_wrapper(kind: type) -> bool:
    return hasattr(kind, "__array__") and kind is not np.ndarray and not issubclass(kind, np.generic)


def wrappers_in(values: Any) -> list[Any]:
    """Whatever in nested lists could carry a mask or a unit, both of which NumPy drops without a word."""
    if not isinstance(values, list | tuple):
        return [values] if _may_be_wrapper(type(values)) else []
    kinds = set(map(type, values))
    if kinds and kinds <= {list, tuple}:
        holds_more = len(values[0]) and not np.isscalar(values[0][0])  # rows of plain numbers are not read twice
    else:
        holds_more = any(map(_may_be_wrapper, kinds))
    return [wrapper for item in values for wrapper in wrappers_in(item)] if holds_more else []


def unit_of(values: Any, name: str) -> str | None:
    """The physical unit that astropy, pint or unyt attached."""
    units = set()
    for wrapper in wrappers_in(values):
        owner = wrapper if isinstance(wrapper, np.ndarray) else type(wrapper)  # a frame's columns pose as attributes
        units |= {str(getattr(wrapper, attribute)) for attribute in ("unit", "units") if hasattr(owner, attribute)}
    units.difference_update(NO_UNIT)
    if len(units) > 1:
        raise ValueError(f"{name} mixes the units {sorted(units)}; convert it to one")
    return units.pop() if units else None
