import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE, SMOTENC
from imblearn.under_sampling import CondensedNearestNeighbour
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastknn
from fastknn import sklearn as ours


@pytest.fixture
def data(rng):
    X = rng.random((120, 2))
    return X, (X.sum(axis=1) + rng.normal(0, 0.3, 120) > 1.2).astype(int), rng.random((30, 2))


ESTIMATORS = [name for name in ours.__all__ if hasattr(getattr(ours, name), "fit") and name != "KernelDensity"]
ON_FASTKNN = [name for name in ESTIMATORS if getattr(ours, name).__module__ == "fastknn.sklearn"]

# The tests of scikit-learn's that must fail here, each with its reason.
DIFFERENCES = {
    "test_auto_algorithm": "reads a private attribute for the choice of algorithm",
    "test_neighbors_metrics": "expects algorithm='kd_tree' to refuse weights, which fastknn takes",
    "test_predict_sparse_ball_kd_tree": "expects sparse queries to a tree to be refused",
    "test_k_and_radius_neighbors_duplicates": "expects a later one of several identical rows; fastknn gives the first",
    "test_KNeighborsClassifier_raise_on_all_zero_weights": "expects other words in the error",
}


def runs_on_fastknn(model):
    return isinstance(model._tree, fastknn.KDTree)


def expected_failures(estimator):
    reason = "weights that make every vote go one way lower the accuracy, so the k that is chosen is 1"
    return {"check_class_weight_classifiers": reason} if isinstance(estimator, ours.KNeighborsClassifierCV) else {}


@parametrize_with_checks([getattr(ours, name)() for name in ON_FASTKNN], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_scikit_learns_own_suite(run_python):
    """Its tests, run from where it installed them, with our names in the place of its own."""
    printed = run_python(f"""
        import sklearn.neighbors, fastknn.sklearn
        for name in sklearn.neighbors.__all__:
            setattr(sklearn.neighbors, name, getattr(fastknn.sklearn, name))

        class Select:
            def pytest_collection_modifyitems(self, items):
                assert items[0].module.neighbors.NearestNeighbors is fastknn.sklearn.NearestNeighbors
                items[:] = [item for item in items if item.originalname not in {list(DIFFERENCES)}]

        names = "neighbors", "lof", "graph", "neighbors_pipeline"
        modules = [f"sklearn.neighbors.tests.test_{{name}}" for name in names]
        raise SystemExit(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", "--pyargs", *modules], [Select()]))
    """)
    assert int(printed.split(" passed")[0].split()[-1]) >= 500


def test_every_name_is_there_and_derives_from_its_original():
    for name in theirs.__all__:
        own, original = getattr(ours, name), getattr(theirs, name)
        assert issubclass(own, original) if isinstance(original, type) else callable(own) == callable(original)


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
    ("options", "message"),
    [
        ({"metric": "canberra"}, "canberra"),
        ({"cv": ShuffleSplit()}, "each row once"),
        ({"learn_weights": True, "p": 1}, "Euclidean"),
        ({"class_weight": {"1": 2}}, "'1', which is not a label"),
    ],
)
def test_what_cv_cannot_do_is_refused_by_name(options, message, data):
    with pytest.raises(ValueError, match=message):
        ours.KNeighborsClassifierCV(**options).fit(*data[:2])


def test_cv_with_weights_equals_the_core(data, rng):
    X, y, Q = data
    X, Q, y = np.c_[X, 9 * rng.random(len(X))].round(1), np.c_[Q, rng.random(len(Q))].round(1), np.array(["b", "a"])[y]
    model = ours.KNeighborsClassifierCV(class_weight={"a": 2}, ties="share", learn_weights=True).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.feature_weights_, fastknn.learn_weights(X, y))
    tree, voters = fastknn.build(X, feature_weights=model.feature_weights_), fastknn.Voters(y, class_weight={"a": 2})
    assert_array_equal(model.scores_, fastknn.select_k(tree, voters).scores)
    assert_array_equal(model.predict(Q), fastknn.classify(tree, voters, Q, model.n_neighbors_))
    assert_array_equal(model.predict_proba(Q), fastknn.classify_proba(tree, voters, Q, model.n_neighbors_)[1])


@pytest.mark.filterwarnings("ignore:Mind that")
@pytest.mark.parametrize(
    "options",
    [{"metric": "canberra"}, {"metric": lambda a, b: abs(a - b).sum()}, {"p": 0.5}, {"metric": "cosine"}],
    ids=["canberra", "callable", "p", "zero-row"],
)
def test_what_fastknn_lacks_is_left_to_scikit_learn(options, data):
    X, y, Q = data
    X[0] = 0
    a, b = (module.KNeighborsClassifier(**options).fit(X, y) for module in (ours, theirs))
    assert not runs_on_fastknn(a)
    assert_array_equal(a.predict_proba(Q), b.predict_proba(Q))


def test_a_query_that_fastknn_cannot_take_is_left_to_scikit_learn(data):
    X, y, _ = data
    model = ours.KNeighborsClassifier(metric="cosine").fit(X, y)
    assert runs_on_fastknn(model)
    assert_array_equal(model.kneighbors([[0, 0]])[0], 1)


def test_sparse_input_runs_on_fastknn_if_it_is_small_when_dense(rng):
    X = OneHotEncoder().fit_transform(rng.integers(0, 9, (200, 4)))
    wide = sparse.hstack([X, sparse.csr_matrix((200, 10**5))]).tocsr()
    small, large = ours.NearestNeighbors().fit(X), ours.NearestNeighbors().fit(wide)
    assert runs_on_fastknn(small)
    assert not runs_on_fastknn(large)
    assert_allclose(small.kneighbors(X)[0], large.kneighbors(wide)[0])


def test_imbalanced_learn(data, rng):
    X, y, _ = data
    mixed = np.c_[X, rng.integers(0, 3, len(X))]

    def results(module):
        condenser = CondensedNearestNeighbour(n_neighbors=module.KNeighborsClassifier(1), random_state=0)
        yield condenser.fit_resample(X, y)[0]
        yield SMOTENC([2], k_neighbors=module.NearestNeighbors(n_neighbors=4), random_state=0).fit_resample(mixed, y)[0]

    for found, expected in zip(results(ours), results(theirs), strict=True):
        assert_allclose(found, expected)


@pytest.mark.filterwarnings("ignore:One or more samples", "ignore:Outlier label")
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("outputs", [(), (2,)])
@pytest.mark.parametrize("outlier_label", ["most_frequent", 9])
def test_radius_predictions_equal_scikit_learn(weights, outputs, outlier_label, data, rng):
    X, _, Q = data
    y = rng.integers(0, 3, (len(X), *outputs))
    for queries in (Q, None):
        a, b = (
            module.RadiusNeighborsClassifier(0.07, weights=weights, outlier_label=outlier_label).fit(X, y)
            for module in (ours, theirs)
        )
        assert runs_on_fastknn(a)
        assert_allclose(a.predict_proba(queries), b.predict_proba(queries))
        assert_array_equal(a.predict(queries), b.predict(queries))
        regressors = [module.RadiusNeighborsRegressor(0.07, weights=weights).fit(X, y / 2) for module in (ours, theirs)]
        assert_allclose(*(model.predict(queries) for model in regressors))


@pytest.mark.parametrize("name", ["KDTree", "BallTree"])
@pytest.mark.parametrize("options", [{}, {"metric": "minkowski", "p": 3}, {"metric": "chebyshev"}], ids=str)
def test_trees_equal_scikit_learn(name, options, data):
    X, _, Q = data
    a, b = (getattr(module, name)(X, 5, **options) for module in (ours, theirs))
    for tree in (a, pickle.loads(pickle.dumps(a))):
        assert runs_on_fastknn(tree)
        assert_allclose(tree.query(Q, 3), b.query(Q, 3))
        assert_array_equal(tree.query_radius(Q, 0.2, count_only=True), b.query_radius(Q, 0.2, count_only=True))
        for found, expected in zip(*(t.query_radius(Q, 0.2, True, sort_results=True) for t in (tree, b)), strict=True):
            assert_allclose(np.concatenate(found), np.concatenate(expected))
        assert_allclose(tree.kernel_density(Q, 0.3), b.kernel_density(Q, 0.3))
        assert_array_equal(tree.get_arrays()[1], b.get_arrays()[1])
    with pytest.raises(ValueError, match="k must be less"):
        a.query(Q, 121)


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


@pytest.mark.parametrize(
    "y", [pd.DataFrame({"a": [0, 1, 0, 1], "b": [True, False, True, False]}), pd.Series([0, 1, 0, 1], dtype="UInt8")]
)
def test_labels_have_scikit_learns_type_where_that_changes_none(y):
    X = [[0], [1], [2], [3]]
    assert_array_equal(*(m.KNeighborsClassifier(1).fit(X, y).predict(X) for m in (ours, theirs)), strict=True)


@pytest.mark.parametrize("weights", ["uniform", lambda d: None, lambda d: 1 - d])
@pytest.mark.parametrize("y", [[1, 2, 3, 4], np.array([2, 4, 6, 8], "m8[s]")])
def test_unusual_targets_and_weights(y, weights):
    if callable(weights):
        y = np.asarray(y).astype(float)
    models = [m.KNeighborsRegressor(3, weights=weights).fit([[0], [1], [2], [3]], y) for m in (ours, theirs)]
    found, expected = (model.predict([[0.8]]) for model in models)
    assert (found.dtype, found.astype(float)) == (expected.dtype, pytest.approx(expected.astype(float)))


def test_a_fitted_model_keeps_the_class_weights_of_its_fit(data):
    X, y, Q = data
    model = ours.KNeighborsClassifierCV([9]).fit(X, y).set_params(class_weight={0: 100})
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Q), model.predict(Q))
