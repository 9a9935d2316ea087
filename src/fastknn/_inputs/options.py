"""The small arguments: counts, choices, bounds and masks."""

import math
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from .._results import Array, Floats
from .arrays import as_array, as_reals
from .containers import in_memory, unit_of


def require_no_unit(values: Any, name: str) -> None:
    """fastknn converts no units, so a length in another one than X's would be silently wrong."""
    if unit := unit_of(values, name):
        raise TypeError(f"{name} has the unit {unit}; pass plain numbers, in the unit of the tree's distances")


def as_bounds(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    """A flat array of one bound, or of one per query."""
    if type(values) is float and values >= 0:
        return np.array([values])
    require_no_unit(values, name)
    bounds = as_reals(values, name, rounds=True)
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
    hidden = as_array(in_memory(exclude), "exclude")
    if hidden.dtype != np.bool_ or hidden.shape != (n,):
        raise ValueError(f"exclude must be {n} booleans, one per row, not {hidden.dtype} of shape {hidden.shape}")
    return np.ascontiguousarray(hidden)


def as_rows(rows: Any, n: int, may_be_a_set: bool = False) -> Array:
    """Row numbers, from one, from several, or from n booleans."""
    if may_be_a_set and isinstance(rows, set | frozenset):
        rows = list(rows)
    given = as_array(in_memory(rows), "rows")
    if given.dtype == np.bool_:
        if given.shape != (n,):
            raise ValueError(f"rows as a mask must be {n} booleans, one per row, not of shape {given.shape}")
        return np.flatnonzero(given)
    if given.ndim > 1:
        raise ValueError(f"rows must be one number or a flat sequence, not of shape {given.shape}")
    if isinstance(rows, list | tuple) and {bool, np.bool_} & set(map(type, rows)):
        raise TypeError("rows must be integers or booleans, not a mix of both")
    given = given.reshape(-1)
    if given.size and given.dtype.kind not in "iu" and not all(type(row) is int for row in given.tolist()):
        raise TypeError(f"rows must be integers or booleans, not {given.dtype}")
    if given.size and not 0 <= given.min() <= given.max() < n:
        raise IndexError(f"row {given[(given < 0) | (given >= n)][0]} is not among the tree's {n} rows")
    return given.astype(np.intp)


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
