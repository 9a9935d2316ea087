"""A search that goes through several indexes gives the answer of one index of all their rows."""

import numpy as np
import oracle
import pytest
from random_cases import METRICS, draw

import fastknn
from fastknn._index import table_of
from fastknn._index.build import build_index
from fastknn._index.codes import can_code, make_codes
from fastknn._index.parts import part_of
from fastknn._kernels import engine


def in_pieces(table, rng):
    stored, owners, parts = table.metric.to_stored(table.points(), 1), rng.integers(0, 4, table.n), []
    for owner in np.unique(owners):
        rows = np.flatnonzero(owners == owner).astype(np.int32)
        layout = table.layout._replace(algorithm="kd_tree" if rng.random() < 0.7 else "brute")
        index = build_index(stored, table.metric, layout, 1, rows)
        codes = make_codes(index, table.metric, 1) if can_code(table.metric) and owner % 2 else None
        parts.append(part_of(index)._replace(codes=codes))
    return engine.Snapshot(table.metric.compiled, table.n, tuple(parts))


@pytest.mark.parametrize("scans", [False, True])
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_pieces_answer_as_the_whole(metric, scans, rng):
    for dtype in [np.float32, np.float64] * 6:
        X, Q, options = draw(rng, metric, dtype)
        whole, distances = table_of(fastknn.build(X, **options)), oracle.all_distances(X, Q, **options)
        pieces = engine.Searchable(in_pieces(whole, rng), whole.d, engine.Plan(scans, 2**40, 2**62), {})
        k, radius = int(rng.choice([1, 3, 40])), float(np.median(distances[0]))
        hidden = rng.random(len(X)) < 0.3
        oracle.assert_same(pieces.nearest(Q, k, np.inf, None, 1, False), oracle.nearest(distances, k))
        oracle.assert_same(
            pieces.nearest(Q, k, radius, hidden, 1, False), oracle.nearest(distances, k, radius, ~hidden)
        )
        assert pieces.count(Q, radius, None, 1, False).tolist() == (distances <= radius).sum(axis=1).tolist()
