"""The classifiers and the regressors. They vote in the engine."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._inputs.labels import MISSING, encode, label_array, require_known
from .._kernels import engine
from .._learn.ballots import ballots_of
from .._learn.predict import MEANS, NO_DEFAULT, SHARES, WINNERS, count_ballots
from .._learn.voters import prepare
from .._results import Array, Neighborhoods
from ._base import NOT_FOR_FASTKNN, NearestOnFastknn, OnFastknn, WithinOnFastknn
from ._convert import pieces

BAD_WEIGHTS = (
    "weights must give finite values, and not only zero weights to some sample's neighbors; "
    "for 1 / distance, use weights='distance', which allows for exact matches"
)


def _usable(weights: Any, shape: tuple[int, ...]) -> Array | None:
    """Each query's weights, scaled by a power of two so that their sum cannot overflow. None if some are negative."""
    weights = np.array(np.broadcast_to(1 if weights is None else weights, shape), np.float64, order="C")
    if not (np.isfinite(weights).all() and weights.any(axis=1).all()):
        raise ValueError(BAD_WEIGHTS)
    return np.ldexp(weights, -np.frexp(weights.max(axis=1, keepdims=True))[1]) if (weights >= 0).all() else None


def _settle_infinite_weights(shares: Array) -> None:
    """A class with an infinite weight has NaN, and the others 0. It has every vote, if it is the only one."""
    is_nan = np.isnan(shares)
    if (is_nan.sum(axis=1) > 1).any():
        raise ValueError(BAD_WEIGHTS)
    shares[is_nan] = 1


class _Regressor(OnFastknn):
    def _fit_y(self, y: Any, checked: Array) -> None:
        self._y = np.array(checked, np.float64)

    @property
    def _voters(self) -> engine.OwnedVoters:
        return prepare(self._y, "means")


class _Classifier(OnFastknn):
    """`_y` has each label's place in `classes_`, as in scikit-learn."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_voters"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1 stored the codes by column."""
        if "_codes" in state:
            state["_y"] = np.column_stack(state.pop("_codes")).astype(np.intp)
            state["_y"] = state["_y"] if state["outputs_2d_"] else state["_y"][:, 0]
            del state["_classes"]
        super().__setstate__(state)
        if "_y" in state:
            self._voters = self._make_voters()

    def _fit_y(self, y: Any, checked: Array) -> None:
        self.outputs_2d_ = checked.ndim == 2 and checked.shape[1] > 1
        check_classification_targets(checked if self.outputs_2d_ else column_or_1d(checked, warn=True))
        labels = label_array(y).reshape(checked.shape)
        if labels.dtype != checked.dtype and (labels.astype(object) == checked.astype(object)).all():
            labels = checked  # scikit-learn's metrics need its type, unless that changes a label
        classes, codes = zip(*map(encode, labels.reshape(len(labels), -1).T), strict=True)
        self._y = np.column_stack(codes).astype(np.intp) if self.outputs_2d_ else codes[0].astype(np.intp)
        require_known(self._y != MISSING, False)
        self.classes_ = list(classes) if self.outputs_2d_ else classes[0]
        self._voters = self._make_voters()

    def _make_voters(self) -> engine.OwnedVoters:
        return prepare(self._y, "shares")

    def _by_output(self, shares: Array) -> Any:
        return np.hsplit(shares, np.cumsum(list(map(len, self.classes_)))[:-1]) if self.outputs_2d_ else shares


class _ByNearest(NearestOnFastknn):
    _ties = "first"

    def _ask(self, predictor: engine.Predictor, X: Any) -> Any:
        """None if scikit-learn must do it."""
        if (Q := self._queries(X)) is NOT_FOR_FASTKNN:
            return None
        k = self._checked_k(None, Q)
        if not callable(self.weights):
            rule = k, self.weights or "uniform", self._ties, math.inf, None, NO_DEFAULT
            return predictor.predict(self._tree, self._voters, Q, *rule, self._workers, False)
        distances, indices = self._nearest(Q, k)
        if (weights := _usable(self.weights(distances), indices.shape)) is None:
            return None
        ballots = ballots_of(Neighborhoods(np.arange(len(indices) + 1) * k, indices.ravel(), weights.ravel()))
        return count_ballots(predictor.name, (k, "given", "first"), ballots, self._voters, by_place=False)


class _ByRadius(WithinOnFastknn):
    def _ask(self, predictor: engine.Predictor, X: Any) -> Any:
        """None if scikit-learn must do it."""
        if callable(self.weights):
            return self._ask_with_given_weights(predictor.name, X)
        if (Q := self._queries(X)) is NOT_FOR_FASTKNN:
            return None
        rule = None, self.weights or "uniform", "share", np.float64(self.radius), None, NO_DEFAULT
        return predictor.predict(self._tree, self._voters, Q, *rule, self._workers, False)

    def _ask_with_given_weights(self, question: str, X: Any) -> Any:
        found = self._within(X, None, False)
        if found is None or (by_query := self.weights(pieces(found.distances, found.offsets))) is None:
            return None
        weights = np.concatenate(list(by_query), dtype=np.float64)
        if weights.shape != found.indices.shape or not ((weights > 0).all() and weights.sum() < np.inf):
            return None
        ballots = ballots_of(Neighborhoods(found.offsets, found.indices, weights))
        return count_ballots(question, (0, "given", "first"), ballots, self._voters, by_place=False)


class KNeighborsRegressor(_Regressor, _ByNearest, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor` on fastknn."""

    def predict(self, X: Any) -> Array:
        """The mean of the neighbours' targets. X=None predicts each training row from the others."""
        return super().predict(X) if (means := self._ask(MEANS, X)) is None else means


class KNeighborsClassifier(_Classifier, _ByNearest, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier` on fastknn.

    >>> KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"]).predict([[2]])
    array(['low'], dtype='<U4')
    """

    def predict(self, X: Any) -> Array:
        """The majority label. X=None predicts each training row from the others."""
        if (codes := self._ask(WINNERS, X)) is None:
            return super().predict(X)
        if self.outputs_2d_:
            return np.column_stack([classes[column] for classes, column in zip(self.classes_, codes.T, strict=True)])
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes; a list of such arrays for several outputs."""
        return super().predict_proba(X) if (found := self._ask(SHARES, X)) is None else self._by_output(found[1])


class RadiusNeighborsRegressor(_Regressor, _ByRadius, neighbors.RadiusNeighborsRegressor):
    """`sklearn.neighbors.RadiusNeighborsRegressor` on fastknn."""

    def predict(self, X: Any) -> Array:
        """The mean of the targets within the radius; NaN, with a warning, where there are none."""
        if (means := self._ask(MEANS, X)) is None:
            return super().predict(X)
        if np.isnan(means).any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.", stacklevel=2
            )
        return means


class RadiusNeighborsClassifier(_Classifier, _ByRadius, neighbors.RadiusNeighborsClassifier):
    """`sklearn.neighbors.RadiusNeighborsClassifier` on fastknn."""

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes within the radius. A sample with none follows `outlier_label`."""
        if (found := self._ask(SHARES, X)) is None:
            shares = super().predict_proba(X)
            for output in shares if self.outputs_2d_ else [shares]:
                _settle_infinite_weights(output)
            return shares
        outliers, shares = np.flatnonzero(np.isnan(found[1][:, 0])), self._by_output(found[1])
        if len(outliers):
            self._label_outliers(
                outliers, *((shares, self.classes_) if self.outputs_2d_ else ([shares], [self.classes_]))
            )
        return shares

    def _label_outliers(self, outliers: Array, shares: list[Array], classes: list[Array]) -> None:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {outliers!r}; use a larger radius, or give an outlier_label"
            )
        for output, known, label in zip(shares, classes, self.outlier_label_, strict=True):
            output[outliers] = known == label
            if label not in known:
                warnings.warn(f"Outlier label {label} is not in training classes, so all get the share 0", stacklevel=3)
