import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastknn import sklearn as ours


@pytest.fixture
def data(rng):
    X = rng.random((120, 2))
    return X, (X.sum(axis=1) + rng.normal(0, 0.3, 120) > 1.2).astype(int), rng.random((30, 2))


@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        *({"metric": name} for name in ("l1", "l2", "cityblock", "chebyshev", "infinity", "cosine", "haversine")),
        {},
        {"p": 3, "algorithm": "ball_tree", "leaf_size": 1, "n_jobs": -2},
        {"p": 1, "metric_params": {"w": np.array([1.0, 5.0])}},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 5.0])}},
    ],
    ids=str,
)
@pytest.mark.parametrize("queries", ["new", None])
def test_searches_equal_scikit_learn(options, queries, data):
    X, _, Q = data
    Q = Q if queries else None
    a, b = (module.NearestNeighbors(radius=0.2, **options).fit(X) for module in (ours, theirs))
    assert (a.effective_metric_, a.n_samples_fit_) == (b.effective_metric_, b.n_samples_fit_)
    assert_allclose(a.kneighbors(Q), b.kneighbors(Q), atol=1e-9)
    for found, expected in zip(
        a.radius_neighbors(Q, sort_results=True), b.radius_neighbors(Q, sort_results=True), strict=True
    ):
        assert found.shape == expected.shape
        assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-9)
    for graph in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            found, expected = (getattr(model, graph)(Q, mode=mode) for model in (a, b))
            assert type(found) is type(expected)
            assert_allclose(found.toarray(), expected.toarray(), atol=1e-9)


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda d: np.exp(-d / d.mean())])
@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize("queries", ["new", None])
def test_predictions_equal_scikit_learn(weights, outputs, queries, data, rng):
    X, _, Q = data
    Q, y = Q if queries else None, rng.integers(0, 4, (len(X), *outputs))
    a, b = (module.KNeighborsClassifier(4, weights=weights).fit(X, y.astype(str)) for module in (ours, theirs))
    assert_array_equal(a.classes_, b.classes_)
    assert_array_equal(a.predict(Q), b.predict(Q), strict=True)
    assert_allclose(a.predict_proba(Q), b.predict_proba(Q))
    assert_allclose(*(module.KNeighborsRegressor(4, weights=weights).fit(X, y).predict(Q) for module in (ours, theirs)))


def test_inside_other_estimators(data):
    X, y, Q = data

    def results(module):
        classifier, graph = module.KNeighborsClassifier, module.KNeighborsTransformer(n_neighbors=31)
        grid = GridSearchCV(
            make_pipeline(StandardScaler(), classifier()), {"kneighborsclassifier__n_neighbors": [1, 9]}
        )
        yield grid.fit(X, y).cv_results_["mean_test_score"]
        yield CalibratedClassifierCV(classifier()).fit(X, y).predict_proba(Q)
        yield make_pipeline(graph, DBSCAN(eps=0.09, metric="precomputed")).fit_predict(X)
        yield SMOTE(k_neighbors=module.NearestNeighbors(n_neighbors=4), random_state=0).fit_resample(X, y)[0]
        embedding = TSNE(perplexity=5, metric="precomputed", init="random", random_state=0, max_iter=250)
        yield np.isfinite(make_pipeline(graph, embedding).fit_transform(X)).sum()

    for found, expected in zip(results(ours), results(theirs), strict=True):
        assert_allclose(found, expected)


@pytest.mark.parametrize("cv", [None, 4, GroupKFold(3)])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_cv_equals_a_grid_search(cv, data):
    X, y, Q = data
    ks, groups = [1, 4, 9], np.arange(len(X)) % 6 if cv else None
    model = ours.KNeighborsClassifierCV(ks, cv).fit(X, y, groups)
    grid = GridSearchCV(theirs.KNeighborsClassifier(), {"n_neighbors": ks}, cv=cv or LeaveOneOut()).fit(
        X, y, groups=groups
    )
    assert_allclose(model.scores_, grid.cv_results_["mean_test_score"])
    assert model.n_neighbors_ == grid.best_params_["n_neighbors"]
    assert_array_equal(model.predict(Q), grid.predict(Q))


def test_feature_names(data):
    X, y, _ = data
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = ours.KNeighborsClassifier().fit(frame, y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ours.KNeighborsClassifier(metric=lambda a, b: 0), "callable metric"),
        (ours.KNeighborsClassifier(metric="precomputed"), "precomputed"),
        (ours.KNeighborsClassifier(metric_params={"VI": 1}), "VI"),
        (ours.KNeighborsClassifierCV(cv=ShuffleSplit()), "each row once"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(model, message, data):
    with pytest.raises(ValueError, match=message):
        model.fit(*data[:2])


def test_sparse_input_is_refused_by_name(data):
    with pytest.raises(TypeError, match="sparse"):
        ours.NearestNeighbors().fit(sparse.csr_matrix(data[0]))


def test_groups_are_left_out_whole_by_default(rng):
    X, groups = rng.random((40, 2)).repeat(3, axis=0), np.arange(120) // 3
    assert ours.KNeighborsClassifierCV([1]).fit(X, groups, groups).scores_ == 0


def test_nanosecond_timestamps_are_rounded():
    X = (np.arange(5) * 10**9 + 1_700_000_000_000_000_001)[:, None]
    assert_array_equal(ours.KNeighborsClassifier(1).fit(X, range(5)).predict(X), range(5))


def test_masked_entries_are_refused(data):
    X, y, Q = data
    for model in (ours.KNeighborsClassifier(), ours.KNeighborsRegressor()):
        for arguments in (np.ma.masked_less(X, 0.1), y), (X, np.ma.masked_equal(y, 1)):
            with pytest.raises(ValueError, match="masked"):
                model.fit(*arguments)
        with pytest.raises(ValueError, match="masked"):
            model.fit(X, y).predict(list(np.ma.masked_less(Q, 0.1)))


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("weights", [lambda d: 1 / d, lambda d: d * np.nan, lambda d: 0 * d])
def test_weights_that_would_give_nan_are_refused(weights, data):
    X, y, _ = data
    for predict in (
        ours.KNeighborsRegressor(weights=weights).fit(X, y).predict,
        ours.KNeighborsClassifier(weights=weights).fit(X, y).predict_proba,
    ):
        with pytest.raises(ValueError, match="weights"):
            predict(X)


def test_weights_are_matched_by_name():
    frame = pd.DataFrame({"a": [0, 9], "b": [9, 0]})
    model = ours.NearestNeighbors(metric_params={"w": pd.Series({"b": 1, "a": 0})}).fit(frame)
    assert model.kneighbors(frame[:1] * 0, 1)[1] == 1


@pytest.mark.parametrize("places", [[[1.3, 103.8]], pd.DataFrame({"lon": [0.1], "lat": [0.2]})])
def test_mixed_up_places_are_refused(places):
    with pytest.raises(ValueError, match="longitude"):
        ours.NearestNeighbors(metric="haversine").fit(places)
