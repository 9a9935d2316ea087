"""Looking inside a tree: its cuts, its cells, and the rows that one search meets."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ._index import Table
from ._inputs.options import as_integer
from ._kernels import engine
from ._results import Array, Trace

SPLITS = np.dtype([("depth", np.intp), ("axis", np.intp), ("value", np.float64)])


class Cut(NamedTuple):
    depth: int
    axis: int  # a column of X, except on a sphere
    value: float  # -inf where the cycle rule sets its median point apart
    lower_is_cut: bool
    upper_is_cut: bool


class Cells(NamedTuple):
    lines: list[Array]
    depths: list[int]
    leaves: list[Array | None]  # in storage order; None for a point that stays on a cut
    first_rows: Array  # of the leaves


def _cuts(table: Table, tree: engine.Snapshot) -> list[Cut]:
    cuts, kept = [Cut(*cut) for part in tree.parts for cut in engine.cuts_of(part.index)], table.metric.kept
    return cuts if kept is None else [cut._replace(axis=kept[cut.axis]) for cut in cuts]


def splits(table: Table) -> Array:
    return np.array([cut[:3] for cut in _cuts(table, table.tree()) if cut.value > -np.inf], SPLITS)


def cells(table: Table, view: Array) -> Cells:
    """The cuts and leaves within a box, each as its [lower, upper] corners."""
    if table.metric.on_sphere:
        raise ValueError(f"a tree with metric={table.metric.name!r} cuts unit vectors, so its cells cannot be drawn")
    index = (tree := table.tree()).parts[0].index
    found = Cells([], [], [], index.rows[[start for start, _ in engine.leaves_of(index)]])

    def descend(cuts: Iterator[Cut], cell: Array, is_cut: bool) -> None:
        if not is_cut:
            found.leaves.append(cell)
            return
        cut = next(cuts)
        lower, upper, line = cell.copy(), cell.copy(), cell.copy()
        if cut.value == -np.inf:
            found.leaves.append(None)
        else:
            lower[1, cut.axis] = upper[0, cut.axis] = line[:, cut.axis] = cut.value
            found.lines.append(line)
            found.depths.append(cut.depth)
            descend(cuts, lower, cut.lower_is_cut)
        descend(cuts, upper, cut.upper_is_cut)

    cuts = _cuts(table, tree)
    descend(iter(cuts), view, bool(cuts))
    return found


def trace(table: Table, q: Any, k: int) -> Trace:
    tree, k = table.tree(), as_integer(k, "k")
    queries, shape = table.read_queries(q)
    if len(queries) != 1:
        raise ValueError(f"q must be one point, not of shape {(*shape, table.d)}")
    frozen = engine.Searchable(tree, table.d, None, {})
    spots = engine.spots_walked(frozen.job(queries[0], "nearest", min(k, tree.n + 1)))
    rows = tree.parts[0].index.rows[spots] if tree.parts else spots
    return Trace(rows.astype(np.intp), *table.nearest(queries[0], k, np.inf, None, 1, False))
