"""Labels and regression targets: read by position, encoded for the vote, and checked only where they are used."""

from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np

from ._inputs import as_rounded, is_missing
from ._results import Array, Floats

MISSING = -1


def _in_order(labels: set[Any]) -> list[Any]:
    """Sorted; labels that do not compare go by their kind, and then by how they print."""
    kinds = defaultdict(list)
    for label in labels:
        kinds["" if isinstance(label, Real) else "str" if isinstance(label, str) else type(label).__name__].append(
            label
        )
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


def require_known(codes: Array, rows: Array | None = None) -> None:
    """`rows` gives the row of each code, if that is not its position."""
    if codes.min() == MISSING:
        missing = np.flatnonzero(codes == MISSING)
        raise ValueError(f"y has a missing label in row {(missing if rows is None else rows[missing]).min()}")


def as_labels(y: Any, n: int) -> Array:
    labels = y if isinstance(y, np.ma.MaskedArray) else np.asarray(y)
    if labels.shape != (n,):
        raise ValueError(f"y must hold one label for each of the tree's {n} rows, not have shape {labels.shape}")
    if isinstance(y, list | tuple) and labels.dtype.kind in "US" and labels.dtype.type("nan") in labels:
        return np.ma.masked_array(labels, [is_missing(label) for label in y])  # NumPy spells NaN out beside text
    return labels


def as_targets(y: Any, n: int) -> Array:
    """An ndarray is left as it is, so that only the entries that are used get read."""
    targets = y if isinstance(y, np.ndarray) else as_rounded(y, "y")
    if not 1 <= targets.ndim <= 2 or len(targets) != n or not targets.size:
        raise ValueError(f"y must have shape ({n},) or ({n}, t), like the tree's rows, not {targets.shape}")
    return targets


def finite_targets(targets: Array, rows: Array | None = None) -> Floats:
    """Some targets as a C-ordered float64 matrix. `rows` is as in `require_known`."""
    values = np.ascontiguousarray(as_rounded(np.asarray(targets), "y"), np.float64).reshape(len(targets), -1)
    usable = np.isfinite(values)
    if isinstance(targets, np.ma.MaskedArray):
        usable &= ~np.ma.getmaskarray(targets).reshape(values.shape)
    if not usable.all():
        missing = np.flatnonzero(~usable.all(axis=1))
        raise ValueError(
            f"y has a missing or infinite target in row {(missing if rows is None else rows[missing]).min()}"
        )
    return values
