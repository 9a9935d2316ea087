import matplotlib.pyplot as plt
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

import fastknn
from fastknn import plot

TEXTBOOK = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_partition_draws_each_cut_across_its_cell():
    ax = plot.partition(fastknn.build(TEXTBOOK, split="cycle", leaf_size=1))
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    assert_allclose(
        ax.collections[0].get_segments(), [[(7, bottom), (7, top)], [(left, 4), (7, 4)], [(7, 6), (right, 6)]]
    )


@pytest.mark.parametrize(
    "options", [{}, {"p": 1}, {"p": 3, "feature_weights": [1, 9]}, {"boxsize": 1}, {"feature_weights": [0, 1]}], ids=str
)
def test_search_draws_the_ball_of_the_metric_and_the_visited_cells(options, rng):
    tree, q = fastknn.build(rng.random((60, 2)), leaf_size=4, **options), [0.95, 0.4]
    ax, trace = plot.search(tree, q, 9), tree.trace(q, 9)
    outline = np.vstack([path.vertices for path in ax.collections[-1].get_paths()])
    assert_allclose(oracle.all_distances(outline, [q], **options), trace.distances[-1], rtol=0.02)
    inside = np.any([cell.contains_points(tree.data) for cell in ax.collections[0].get_paths()], axis=0)
    assert set(np.flatnonzero(inside)) == set(trace.rows)


def test_decision_regions_show_the_predictions():
    _, given = plt.subplots()
    ax = plot.decision_regions(fastknn.build([[0, 0], [1, 0]]), ["b", "a"], 1, given)
    assert ax is given
    assert ax.collections[0].get_array()[0, [0, -1]].tolist() == [1, 0]


def test_k_curve(rng):
    selection = fastknn.select_k(fastknn.build(rng.random((50, 2))), rng.integers(0, 2, 50), [5, 1, 3])
    assert_allclose(plot.k_curve(selection).lines[0].get_xydata(), np.c_[[1, 3, 5], selection.scores[[1, 2, 0]]])


def test_other_dimensions_are_refused():
    with pytest.raises(ValueError, match="2 columns"):
        plot.partition(fastknn.build(np.eye(3)))


def test_labels_are_shown_as_they_are():
    ax = plot.decision_regions(fastknn.build([[0, 0], [1, 1]]), ["$$", "_a"], 1)
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 2
