"""Pictures of a 2-d tree and of the choice of k. Each function draws on `ax`, or on new axes, and returns them."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from . import _inspect
from ._index import Table, present_in, table_of
from ._inputs.arrays import as_reals
from ._inputs.labels import MISSING, as_labels, encode
from ._learn.predict import classify
from ._learn.voters import Voters, labels_behind, of_present_rows
from ._results import Array, Selection
from ._tree import KDTree

__all__ = ["decision_regions", "k_curve", "partition", "search"]

_PIXELS = 400
_MOST_LEGEND_ENTRIES = 12


def _plane(table: Table, ax: Axes | None, *extra: Array) -> tuple[Axes, Array, Array]:
    """The axes, the points as the tree sees them, and the view's [lower, upper] corners."""
    if table.d != 2:
        raise ValueError(f"only a tree of 2 columns can be drawn, not one of {table.d}")
    snapshot, points = table.snapshot_and_points()
    points, present = points.astype(np.float64), present_in(snapshot)
    if not present.any():
        raise ValueError("the tree has no rows to draw")
    points[present] = _wrapped(table, points[present])
    shown = np.vstack([points[present], *extra])
    margin = 0.08 * np.where(np.ptp(shown, axis=0) > 0, np.ptp(shown, axis=0), 1)
    view = np.array([shown.min(axis=0) - margin, shown.max(axis=0) + margin])
    ax = ax or plt.subplots()[1]
    ax.set(xlim=view[:, 0], ylim=view[:, 1])
    if table.schema.columns:
        ax.set(xlabel=table.schema.columns[0], ylabel=table.schema.columns[1])
    if 0.25 < margin[0] / margin[1] < 4:
        ax.set_aspect("equal")
    return ax, points, view


def _wrapped(table: Table, points: ArrayLike) -> Array:
    points = np.asarray(points, np.float64)
    boxsize = table.arguments["boxsize"]
    return points if boxsize is None else table_of(KDTree(points[:1], boxsize=boxsize)).metric.embed(points, 1)


def _dot_size(count: int) -> float:
    return float(np.clip(4000 / count, 1, 30))


def _draw_cuts(ax: Axes, cells: _inspect.Cells, points: Array) -> None:
    widths = 0.4 + 1.8 * 0.6 ** np.array(cells.depths)
    ax.add_collection(LineCollection(cells.lines, linewidths=widths, colors="0.35"), autolim=False)
    ax.scatter(points[:, 0], points[:, 1], s=_dot_size(len(points)), color="0.15", linewidths=0, zorder=3)


def _grid(view: Array) -> Array:
    return np.stack(np.meshgrid(*np.linspace(view[0], view[1], _PIXELS).T), axis=-1)


def partition(tree: KDTree, ax: Axes | None = None) -> Axes:
    """The points and the cuts, the early ones thicker."""
    table = table_of(tree)
    ax, points, view = _plane(table, ax)
    _draw_cuts(ax, _inspect.cells(table, view), points)
    return ax


def search(tree: KDTree, q: ArrayLike, k: int = 1, ax: Axes | None = None) -> Axes:
    """One search: the cells and rows that it visited, its neighbours, and its final ball in the tree's metric."""
    table = table_of(tree)
    trace = tree.trace(q, k)
    found = trace.indices[trace.indices < tree.n]
    radius, centre = trace.distances[len(found) - 1], _wrapped(table, as_reals(q, "q").reshape(1, -1))
    weights = np.array(table.arguments["feature_weights"] or 1.0)
    is_bounded = weights.all() and table.metric.periods is None
    ball = centre + np.array([[-1.02], [1.02]]) * (radius / weights ** (1 / table.metric.p) if is_bounded else 0)
    ax, points, view = _plane(table, ax, ball)
    cells = _inspect.cells(table, view)

    was_visited = np.isin(cells.first_rows, trace.rows)
    visited = [cell for cell, seen in zip(cells.leaves, was_visited, strict=True) if seen and cell is not None]
    corners = [np.c_[cell[[0, 1, 1, 0], 0], cell[[0, 0, 1, 1], 1]] for cell in visited]
    ax.add_collection(PolyCollection(corners, facecolors="C0", alpha=0.2, label="cells visited"), autolim=False)
    _draw_cuts(ax, cells, points)
    size = _dot_size(tree.n)
    for rows, color, scale, label in (trace.rows, "C0", 1.5, "rows examined"), (found, "C1", 2.5, "neighbours"):
        ax.scatter(points[rows, 0], points[rows, 1], s=scale * size, color=color, linewidths=0, zorder=4, label=label)
    ax.scatter(centre[:, 0], centre[:, 1], s=90, marker="*", color="C3", linewidths=0, zorder=5, label="query")
    if radius > 0:
        grid = _grid(ball if is_bounded else view)
        distances = KDTree(centre, **table.arguments).query(grid)[0][..., 0]
        ax.contour(grid[..., 0], grid[..., 1], distances, [radius], colors="C3", zorder=4)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False, fontsize="small")
    return ax


def decision_regions(
    tree: KDTree,
    y: ArrayLike | Voters,
    k: int = 5,
    ax: Axes | None = None,
    *,
    weights: str = "uniform",
    ties: str = "share",
) -> Axes:
    """What `classify` predicts across the plane, under the training points."""
    table = table_of(tree)
    ax, points, view = _plane(table, ax)
    present = ~np.isnan(points[:, 0])
    classes, codes = encode(as_labels(of_present_rows(labels_behind(y), present), len(points)))
    if sphere := table.metric.sphere:
        corner = np.array([sphere.largest_latitude, sphere.largest_longitude])
        view = view.clip(-corner, corner)
    grid = _grid(view)
    voters = y if isinstance(y, Voters) else np.ma.masked_equal(codes, MISSING)
    regions = classify(tree, voters, grid, k, weights=weights, ties=ties)
    if isinstance(y, Voters):
        regions = encode(np.concatenate([classes, regions.ravel()]))[1][len(classes) :].reshape(regions.shape)
    palette = plt.get_cmap("tab10" if len(classes) <= 10 else "turbo")
    colors = palette(np.arange(len(classes)) if len(classes) <= 10 else np.linspace(0, 1, len(classes)))
    ax.pcolormesh(
        grid[..., 0], grid[..., 1], regions, cmap=ListedColormap(colors), vmin=-0.5, vmax=len(classes) - 0.5, alpha=0.25
    ).set_rasterized(True)
    ax.scatter(points[:, 0], points[:, 1], s=_dot_size(tree.n), color=colors[codes], linewidths=0)
    if len(classes) <= _MOST_LEGEND_ENTRIES:
        patches = [Patch(color=color, label="class") for color in colors]
        legend = ax.legend(handles=patches, loc="upper right", fontsize="small")
        for text, label in zip(legend.get_texts(), classes, strict=True):
            text.set(text=str(label), parse_math=False)  # `legend` itself would hide a name that starts with "_"
    return ax


def k_curve(selection: Selection, ax: Axes | None = None) -> Axes:
    """The score of each k that `select_k` tried, with the best one marked."""
    ax = ax or plt.subplots()[1]
    order = np.argsort(selection.ks)
    ax.plot(selection.ks[order], selection.scores[order], marker=".")
    ax.plot(selection.k, selection.scores.max(), "o", color="C3", label=f"best: k={selection.k}")
    ax.set(xlabel="k", ylabel=selection.scoring.replace("_", " "))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax
