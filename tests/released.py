"""Objects as a release pickled them, each with a question whose answer must not change.

`python tests/released.py FOLDER` writes them with the installed fastknn. tests/data/release-0.1 is from commit fed9c83.
"""

import json
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import fastknn
from fastknn import scipy, sklearn

X, Q = np.random.RandomState(0).rand(2, 24, 2)
Y = np.arange(24) % 3
SINGAPORE = np.array([1.3, 103.8])  # in degrees, which "haversine" once accepted
LON_LAT = ["lon", "lat"]


class Case(NamedTuple):
    make: Callable
    ask: Callable


def used_scipy_tree():
    tree = scipy.KDTree(X, leafsize=7, boxsize=2)
    tree.query(tree.data + tree.mins + tree.maxes, p=1)
    return tree


def ask_scipy(tree):
    return np.r_[tree.query(Q, p=1)[0], tree.n, tree.m, tree.leafsize, tree.boxsize, tree.maxes, tree.data.ravel()]


RELEASED = {
    "degrees": Case(lambda: fastknn.build(X / 9 + SINGAPORE, metric="haversine"), lambda t: t.query(Q / 9 + SINGAPORE)),
    "longitude-first": Case(
        lambda: fastknn.build(pd.DataFrame(X, columns=LON_LAT), metric="haversine"),
        lambda tree: tree.query(pd.DataFrame(Q, columns=LON_LAT)),
    ),
    "periodic": Case(lambda: fastknn.build(3 * X, boxsize=[1, 0]), lambda tree: tree.query(Q, 3)),
    "default-labels": Case(lambda: fastknn.build(pd.DataFrame(X)), lambda tree: tree.query(pd.DataFrame(Q))),
    "radius-result": Case(lambda: fastknn.build(X).query_radius(Q, 0.3), lambda found: found.distances_of(1)),
    "selection": Case(lambda: fastknn.select_k(fastknn.build(X), Y, [1, 2]), lambda selection: selection.scores),
    "scipy": Case(used_scipy_tree, ask_scipy),
    "scipy-empty": Case(lambda: scipy.KDTree(X[:0]), lambda tree: np.r_[tree.query(Q)[1], tree.n, tree.m]),
    "classifier": Case(
        lambda: sklearn.KNeighborsClassifier(3, weights="distance").fit(X, np.array(list("abc"))[Y]),
        lambda model: np.c_[model.predict_proba(Q), model.predict(Q) == "b"],
    ),
    "classifier-cv": Case(lambda: sklearn.KNeighborsClassifierCV([2, 5]).fit(X, Y), lambda model: model.predict(Q)),
    "regressor": Case(lambda: sklearn.KNeighborsRegressor(3, p=1).fit(X, Q), lambda model: model.predict(Q)),
    "transformer": Case(lambda: sklearn.KNeighborsTransformer().fit(X), lambda model: model.transform(Q).data),
    "neighbors-in-degrees": Case(
        lambda: sklearn.NearestNeighbors(metric="haversine").fit(X / 9 + SINGAPORE),
        lambda model: model.kneighbors(Q / 9 + SINGAPORE, 2),
    ),
    "neighbors-longitude-first": Case(
        lambda: sklearn.NearestNeighbors(metric="haversine").fit(pd.DataFrame(X, columns=LON_LAT)),
        lambda model: model.kneighbors(pd.DataFrame(Q, columns=LON_LAT), 2),
    ),
}

if __name__ == "__main__":
    folder, answers = Path(sys.argv[1]), {}
    for name, case in RELEASED.items():
        made = case.make()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(made))
        answers[name] = np.asarray(case.ask(made)).tolist()
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
