"""A classifier that chooses its own k and, if asked, its feature weights."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils._param_validation import StrOptions

from .._index import table_of
from .._kernels import engine
from .._learn.select import select_k
from .._learn.voters import Voters
from .._learn.weights import learn_weights
from .._results import Array
from .._tree import KDTree
from ._base import NOT_FOR_FASTKNN
from ._predictors import KNeighborsClassifier

_INHERITED = ("algorithm", "leaf_size", "p", "metric", "metric_params", "n_jobs")


class KNeighborsClassifierCV(KNeighborsClassifier):
    """A `KNeighborsClassifier` that picks its k by cross-validation, from one search.

    Parameters
    ----------
    ks : integers
        The candidates; by default 1 to 30.
    cv : None, int, a splitter or an iterable of splits
        None is leave-one-out. Anything else means what it does in scikit-learn, and must test each row once,
        against all the rows outside its fold.
    scoring : "accuracy" or "balanced_accuracy"
    class_weight : a dict or "balanced"
        As in `fastknn.Voters`.
    ties : "first" or "share"
        As in `fastknn.classify`.
    learn_weights : bool
        Whether to weight the columns by `fastknn.learn_weights` first. The metric must be Euclidean.

    Attributes
    ----------
    n_neighbors_ : the best k
    ks_, scores_ : the candidates and their scores, pooled over all rows
    feature_weights_ : with `learn_weights`
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: KNeighborsClassifier._parameter_constraints[name] for name in _INHERITED},  # noqa: SLF001
        "ks": "no_validation",
        "cv": ["cv_object"],
        "scoring": [StrOptions({"accuracy", "balanced_accuracy"})],
        "weights": [StrOptions({"uniform", "distance"}), None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "ties": [StrOptions({"first", "share"})],
        "learn_weights": ["boolean"],
    }

    _class_weight: Any = None  # as it was at `fit`

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        cv: Any = None,
        *,
        scoring: str = "accuracy",
        weights: str | None = "uniform",
        class_weight: dict[Any, float] | str | None = None,
        ties: str = "first",
        learn_weights: bool = False,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ks, self.cv, self.scoring, self.weights = ks, cv, scoring, weights
        self.class_weight, self.ties, self.learn_weights = class_weight, ties, learn_weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params

    @property
    def n_neighbors(self) -> int:
        """The k that was chosen."""
        return self.n_neighbors_

    @property
    def _ties(self) -> str:  # type: ignore[override]
        return self.ties

    def _weighted_codes(self) -> Voters:
        class_weight = self._class_weight
        if isinstance(class_weight, dict):
            Voters(self.classes_, class_weight=class_weight)  # refuses a misspelt class
            class_weight = {code: class_weight.get(label, 1) for code, label in enumerate(self.classes_)}
        return Voters(self._y, class_weight=class_weight)

    def _fit_y(self, y: Any, checked: Array) -> None:
        self._class_weight = self.class_weight
        super()._fit_y(y, checked)

    def _make_voters(self) -> engine.OwnedVoters:
        return self._weighted_codes().for_rows("shares", None, True)

    def _fit_on_fastknn(self, X: Any, y: Any) -> bool:
        if not super()._fit_on_fastknn(X, y):
            raise ValueError(
                f"KNeighborsClassifierCV needs one of fastknn's metrics, not metric={self.metric!r} with "
                f"{self._metric_parameters()}; X that is dense, or small when dense; and for cosine, no row of zeros"
            )
        return True

    def _queries(self, X: Any) -> Any:
        if (Q := super()._queries(X)) is NOT_FOR_FASTKNN:
            raise ValueError("X must be dense, or small when dense; and for cosine, have no row of zeros")
        return Q

    def _folds(self, X: Any, groups: Any) -> Array | None:
        if self.cv is None:
            return groups
        folds = np.full(len(self._y), -1)
        for fold, (train, test) in enumerate(check_cv(self.cv, self._y, classifier=True).split(X, self._y, groups)):
            if (folds[test] >= 0).any() or len(train) + len(test) != len(folds):
                break
            folds[test] = fold
        else:
            if folds.min() >= 0:
                return folds
        raise ValueError(
            "cv must test each row once, against all the rows outside its fold; use GridSearchCV for others"
        )

    def _learn_weights(self) -> None:
        if self.effective_metric_ not in ("euclidean", "l2"):
            raise ValueError(f"learn_weights=True needs the plain Euclidean metric, not {self.effective_metric_!r}")
        points = table_of(self._tree).points()
        self.feature_weights_ = learn_weights(points, self._y, scoring=self.scoring, workers=self._workers)
        self._tree = KDTree(points, feature_weights=self.feature_weights_, workers=self._workers)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Index X and choose k. `groups` goes to the splitter; with cv=None, each group is left out in turn."""
        super().fit(X, y)
        if self.outputs_2d_:
            raise ValueError("KNeighborsClassifierCV needs a 1d y: it supports one output")
        if self.n_samples_fit_ == 1:
            raise ValueError("cannot cross-validate with n_samples=1")
        self.__dict__.pop("feature_weights_", None)
        if self.learn_weights:
            self._learn_weights()
        selection = select_k(
            self._tree,
            self._weighted_codes(),
            self.ks,
            folds=self._folds(X, groups),
            scoring=self.scoring,
            weights=self.weights or "uniform",
            ties=self.ties,
            workers=self._workers,
        )
        self.n_neighbors_, self.ks_, self.scores_ = selection.k, selection.ks, selection.scores
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags
