"""y, and the weights of its rows and classes, in the form that the engine votes with."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._index import present_in
from .._inputs.arrays import as_reals, refuse
from .._inputs.labels import MISSING, as_label_columns, encode, label_array, real_targets
from .._kernels import engine
from .._results import Array, Floats

# Weights are scaled by powers of two, which change no share: as far up as is safe, so that no product underflows.
ROW_WEIGHT_EXPONENT = 500
CLASS_WEIGHT_EXPONENT = 400
PRODUCT_EXPONENT = 960  # of a weight and a target, which leaves room for a sum of 2^31

ClassWeight = Mapping[Any, float] | str | None


def _as_weights(values: Any, name: str) -> Floats:
    weights = np.array(as_reals(values, name, rounds=True), np.float64)
    if not (is_usable := (weights >= 0) & (weights < np.inf)).all():
        refuse(name, "must be finite and >= 0, but is not", ~is_usable)
    return weights


def _as_class_weight(class_weight: Any) -> ClassWeight:
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if not hasattr(class_weight, "items"):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}")
    weights = dict(class_weight.items())
    return dict(zip(weights, _as_weights(list(weights.values()), "class_weight").tolist(), strict=True))


def _scaled(weights: Floats, exponent: int) -> Floats:
    return np.ldexp(weights, exponent - math.frexp(weights.max(initial=0))[1])


def _weigh_classes(class_weight: ClassWeight, classes: Array, codes: Array) -> Floats:
    if not isinstance(class_weight, Mapping):
        sizes = np.bincount(codes[codes != MISSING], minlength=len(classes))
        return sizes.sum() / (len(classes) * sizes)
    return np.array([class_weight.get(label, 1.0) for label in classes], np.float64)


def _require_known_classes(class_weight: ClassWeight, labels: Array) -> None:
    """A key that is no class, beside a class that has no key, is likely to be a misspelling."""
    if isinstance(class_weight, Mapping):
        classes = set(encode(labels.ravel())[0])
        if (unknown := class_weight.keys() - classes) and classes - class_weight.keys():
            raise ValueError(f"class_weight has {unknown.pop()!r}, which is not a label of y")


def prepare(
    y: Array,
    question: str,
    sample_weight: Floats | None = None,
    class_weight: ClassWeight = None,
    target_exponent: int | None = None,
) -> engine.OwnedVoters:
    """y is (n,) or (n, t), and may be masked. `target_exponent` is for targets that will be scaled."""
    columns = y.reshape(len(y), math.prod(y.shape[1:])).T
    if class_weight is not None and len(columns) > 1 and question in ("means", "votes"):
        raise ValueError("with class_weight, a row has one weight only if y has one column")
    weights = None if sample_weight is None else _scaled(sample_weight, ROW_WEIGHT_EXPONENT)
    if question == "means":
        targets = y if engine.is_votable(y, len(y)) else real_targets(y)
        if class_weight is not None:
            classes, codes = encode(columns[0])
            by_class = _scaled(np.append(_weigh_classes(class_weight, classes, codes), 0), CLASS_WEIGHT_EXPONENT)
            weights = by_class[codes] * (1 if weights is None else weights)
        if weights is not None:
            largest = np.abs(targets, dtype=np.float64).max(initial=1, where=np.isfinite(targets))
            weights = _scaled(weights, PRODUCT_EXPONENT - (target_exponent or math.frexp(largest)[1]))
        return engine.OwnedVoters(targets, weights=weights)
    encoded = list(map(encode, columns))
    starts = np.cumsum([0, *(len(classes) for classes, _ in encoded)], dtype=np.intp)
    codes = encoded[0][1][:, None]
    if len(columns) > 1:
        codes = np.column_stack([codes for _, codes in encoded])
        codes += np.where(codes == MISSING, 0, starts[:-1]).astype(np.int32)
    class_weights = None
    if class_weight is not None:
        by_class = np.concatenate([_weigh_classes(class_weight, *column) for column in encoded])
        class_weights = _scaled(by_class, CLASS_WEIGHT_EXPONENT)
    all_classes = np.concatenate([classes for classes, _ in encoded], dtype=y.dtype)
    return engine.OwnedVoters(codes.reshape(y.shape), all_classes, starts, weights, class_weights)


def of_present_rows(y: Any, present: Array) -> Any:
    """y, masked where a row is missing, so that nothing there is read."""
    if present.all():
        return y
    values = as_label_columns(y, len(present))
    return np.ma.masked_array(values, np.broadcast_to(~present, values.T.shape).T)


class Voters(engine.Prepared):
    """A copy of y, prepared once, with weights for its rows and classes. It goes wherever y goes.

    Parameters
    ----------
    y : (n,) or (n, t) labels or targets
    sample_weight : n values >= 0
        Each multiplies its row's vote.
    class_weight : a dict or "balanced"
        Each multiplies its class's votes. A class that the dict lacks has 1; "balanced" gives each class
        rows / (classes x that class's rows).

    Examples
    --------
    >>> from fastknn import KDTree, classify
    >>> classify(KDTree([[0], [1], [2]]), Voters(["common", "common", "rare"], class_weight={"rare": 3}), [[0]], k=3)
    array(['rare'], dtype='<U6')
    """

    __module__ = "fastknn"

    def __init__(self, y: ArrayLike, sample_weight: ArrayLike | None = None, class_weight: ClassWeight = None) -> None:
        labels = label_array(y)
        if not 1 <= labels.ndim <= 2 or not math.prod(labels.shape[1:]):
            raise ValueError(f"y must have shape (n,) or (n, t), not {labels.shape}")
        self.y = labels.copy()
        self.sample_weight = None if sample_weight is None else _as_weights(sample_weight, "sample_weight")
        if self.sample_weight is not None and self.sample_weight.shape != (len(labels),):
            raise ValueError(f"sample_weight must hold {len(labels)} values, not shape {self.sample_weight.shape}")
        self.class_weight = _as_class_weight(class_weight)
        _require_known_classes(self.class_weight, labels)
        for array in (self.y, self.sample_weight):
            if array is not None:
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.y)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.y, self.sample_weight, self.class_weight)

    def depends_on_rows(self, question: str) -> bool:
        """Whether it matters which rows are missing."""
        return (
            question == "shares" or self.class_weight == "balanced" or (question == "means" and self.y.dtype == object)
        )

    def for_rows(self, question: str, present: Array | None, presence: object) -> engine.OwnedVoters:
        """`present` is None if all are. The result is kept for other calls with the same `presence`."""
        presence = presence if self.depends_on_rows(question) else None
        entry = self.ready.get(question)
        if entry is None or entry[1] is not presence:
            y = self.y if present is None or presence is None else of_present_rows(self.y, present)
            entry = self.ready[question] = prepare(y, question, self.sample_weight, self.class_weight), presence
            if entry[0].classes is not None:  # every call hands them out
                entry[0].classes.flags.writeable = False
        return entry[0]

    def for_snapshot(self, question: str, snapshot: engine.Snapshot) -> engine.OwnedVoters:
        present = present_in(snapshot) if self.depends_on_rows(question) else None
        return self.for_rows(question, present, snapshot.presence())


def labels_behind(y: Any) -> Any:
    return y.y if isinstance(y, Voters) else y


def weights_behind(y: Any) -> tuple[Floats | None, ClassWeight]:
    return (y.sample_weight, y.class_weight) if isinstance(y, Voters) else (None, None)
