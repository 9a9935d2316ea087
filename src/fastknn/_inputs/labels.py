"""Labels and regression targets: read by position, encoded for the vote, and checked only where they are used."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from .._results import Array, Floats
from . import containers
from .arrays import as_array, as_reals, is_missing

MISSING = -1


def _in_order(labels: set[Any]) -> list[Any]:
    """Sorted; labels that do not compare go by their kind, and then by how they print."""
    kinds = defaultdict(list)
    for label in labels:
        kind = "" if isinstance(label, Real) else "str" if isinstance(label, str) else type(label).__name__
        kinds[kind].append(label)
    ordered = []
    for _, members in sorted(kinds.items()):
        try:
            ordered += sorted(members)
        except TypeError:
            ordered += sorted(members, key=repr)
    return ordered


def _encode_objects(labels: Array) -> tuple[Array, Array]:
    items = labels.tolist()
    classes = _in_order({label for label in set(items) if not is_missing(label)})
    numbers = defaultdict(lambda: MISSING, zip(classes, range(len(classes)), strict=True))
    return np.fromiter(classes, labels.dtype, len(classes)), np.fromiter(map(numbers.__getitem__, items), np.int32)


def encode(labels: Array) -> tuple[Array, Array]:
    """The sorted distinct labels, and each label's place among them as an int32: MISSING for a missing one."""
    if isinstance(labels, np.ma.MaskedArray):
        known = ~np.ma.getmaskarray(labels)
        codes = np.full(len(labels), MISSING, np.int32)
        classes, codes[known] = encode(labels.data[known])
        return classes, codes
    if labels.dtype.kind in "OT" or (labels.dtype.kind in "US" and len(labels) > 64):
        return _encode_objects(labels)  # hashing text is faster than sorting it
    if labels.dtype.kind in "iu" and len(labels) > 64:
        low, high = int(labels.min()), int(labels.max())
        if high - low < 4 * len(labels) and high < 2**63:
            places = np.subtract(labels, low, dtype=np.int64, casting="unsafe")
            present = np.zeros(high - low + 1, np.bool_)
            present[places] = True
            return (np.flatnonzero(present) + low).astype(labels.dtype), (present.cumsum(dtype=np.int32) - 1)[places]
    classes = np.sort(labels)
    keep = classes == classes  # NaN and NaT are not
    keep[1:] &= classes[1:] != classes[:-1]
    classes = classes[keep]
    codes = classes.searchsorted(labels).astype(np.int32)
    codes[codes == len(classes)] = MISSING
    return classes, codes


def refuse_row(row: int, is_target: bool) -> NoReturn:
    raise ValueError(f"y has a missing {'or infinite target' if is_target else 'label'} in row {row}")


def require_known(is_known: Array, is_target: bool, rows: Array | None = None) -> None:
    """`rows` gives the row of each entry, if that is not its position."""
    if not is_known.all():
        place = int(np.argmin(is_known.reshape(len(is_known), -1).all(axis=1)))
        refuse_row(place if rows is None else rows[place], is_target)


def dtype_holding(dtype: np.dtype, label: Any) -> np.dtype:
    """One that changes neither this label nor those of that type."""
    own = np.asarray(label).dtype if np.isscalar(label) else np.dtype(object)
    if dtype.kind in "iu" and own.kind in "iu" and np.iinfo(dtype).min <= label <= np.iinfo(dtype).max:
        return dtype
    if dtype.kind == "f" and own.kind in "iuf":
        with np.errstate(over="ignore"):
            if label != label or dtype.type(label).item() == label:
                return dtype
    kinds = {dtype.kind, own.kind}
    is_alike = len(kinds) == 1 or (kinds == set("iu") and np.result_type(dtype, own).kind == "i")
    return np.result_type(dtype, own) if is_alike and dtype.kind != "V" else np.dtype(object)


def _holds_unchanged(array: Array, objects: Array) -> bool:
    """A number may take a wider type. Anything else must stay what it is: a bool, an enum, a time in its zone."""
    kind = array.dtype.kind
    if kind in "Mm":
        return not any(getattr(label, "tzinfo", None) for label in objects.flat)
    own_kinds = {np.dtype(own_type).kind for own_type in set(map(type, objects.flat))}
    if kind in "US":
        return own_kinds == {kind} and array.tolist() == objects.tolist()  # NumPy strips trailing zero bytes
    return own_kinds <= set("b" if kind == "b" else "iufc")


def label_array(y: Any, name: str = "y") -> Array:
    """What `np.asarray` gives, unless that would change a label; then the labels as objects. A mask is kept."""
    y = containers.in_memory(y)
    if isinstance(y, np.ndarray):
        return np.ma.asarray(y) if np.ma.is_masked(y) else np.asarray(y)
    if (keys := containers.column_keys(y)) is not None and len(keys):
        columns = [label_array(containers.column_at(y, keys, place), name) for place in range(len(keys))]
        has_one_kind = len({column.dtype.kind for column in columns}) == 1
        return np.stack(columns, axis=1, dtype=None if has_one_kind else object)
    array = as_array(y, name)
    declares_its_type = isinstance(getattr(y, "dtype", None), np.dtype)
    may_be_changed = array.dtype.kind != "O" if isinstance(y, Sequence) else array.dtype.kind in "UM"
    if may_be_changed and not declares_its_type and not _holds_unchanged(array, objects := containers.to_objects(y)):
        return objects
    return array


def as_label_columns(y: Any, n: int) -> Array:
    """Labels of shape (n,) or (n, t)."""
    labels = label_array(y)
    _require_rows(labels, n)
    return labels


def as_labels(y: Any, n: int, name: str = "y") -> Array:
    """Labels of shape (n,), also from a single column."""
    labels = label_array(y, name)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"{name} must hold one value for each of the tree's {n} rows, not have shape {labels.shape}")
    return labels.reshape(n)


def as_targets(y: Any, n: int) -> Array:
    """An ndarray of numbers is left as it is, so that only the entries that are used get read."""
    y = containers.in_memory(y)
    is_numeric = isinstance(y, np.ndarray) and (y.dtype.kind in "fiub" or np.ma.is_masked(y))
    targets = label_array(y) if is_numeric else as_reals(y, "y", rounds=True)
    _require_rows(targets, n)
    return targets


def _require_rows(values: Array, n: int) -> None:
    if not 1 <= values.ndim <= 2 or len(values) != n or 0 in values.shape[1:]:
        raise ValueError(f"y must have shape ({n},) or ({n}, t), like the tree's rows, not {values.shape}")


def real_targets(targets: Array) -> Floats:
    """With NaN for each that is masked or missing."""
    if isinstance(targets, np.ma.MaskedArray):
        known = ~np.ma.getmaskarray(targets)
        values = np.full(targets.shape, np.nan)
        values[known] = real_targets(targets.data[known])
        return values
    return as_reals(targets, "y", rounds=True).astype(np.float64, copy=False)
