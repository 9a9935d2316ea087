"""Growing a tree on several threads. It is the tree that one thread would grow."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._kernels import engine
from .._results import Array, Indices
from .._runtime.threads import Team
from . import costs

Piece = tuple[int, int, int]  # start, stop, depth
Grown = dict[tuple[int, int], Array]  # splits, by their start and depth
Grow = Callable[[engine.CancelFlag, int, int, int, bool], Array]


class Builders(Team):
    def grow(self, built: engine.OwnedIndex, recipe: engine.Recipe, split: Grow) -> Array:
        """All the splits, in preorder. Large ranges are cut a level at a time until each thread has a few pieces."""
        largest = max(len(built) // (costs.PIECES_PER_THREAD * self.size), recipe.leaf_size)
        grown: Grown = {(0, 0): np.empty(0, engine.SPLIT)}
        halves: list[Piece] = [(0, len(built), 0)]
        is_large = (self.size - 1) * len(built) >= costs.HELPED_ROWS
        if is_large and recipe.rule in ("auto", "midpoint") and not recipe.gathers:
            halves = self._cut_together(built, largest, grown)
        whole: list[Piece] = []

        def grow(once: bool, piece: Piece) -> Array:
            return split(self.cancel, *piece, once).view(engine.SPLIT)

        while halves:
            whole += [half for half in halves if half[1] - half[0] <= largest]
            pieces, halves = [half for half in halves if half[1] - half[0] > largest], []
            for (start, stop, depth), splits in zip(pieces, self.map(partial(grow, True), pieces), strict=True):
                for place in range(len(splits)):  # the cycle rule makes a second one, to set its median point apart
                    grown[splits["start"][place], depth] = splits[place : place + 1]
                if len(splits):
                    halves += [(start, splits["middle"][0], depth + 1), (splits["middle"][-1], stop, depth + 1)]
        whole.sort(key=lambda piece: piece[0] - piece[1])
        for (start, _, depth), splits in zip(whole, self.map(partial(grow, False), whole), strict=True):
            grown[start, depth] = splits
        return np.concatenate([grown[place].view(np.uint8) for place in sorted(grown)])

    def _cut_together(self, built: engine.OwnedIndex, largest: int, grown: Grown) -> list[Piece]:
        """The cuts of pieces above this size, each by all threads; see python/top.pxi. Returns the pieces left."""
        edges = np.arange(self.size + 1) * len(built) // self.size
        fragments = np.stack([edges[:-1], edges[1:]], axis=1)[:, None]  # by thread and piece
        boxes = np.array(self.map(partial(engine.boxes_of, built, self.cancel), list(fragments)))
        pieces: list[Piece] = [(0, len(built), 0)]
        finished: dict[Piece, Indices] = {}
        scratch = engine.scratch_for_stretches(built, self.size)  # fresh pages would cost more than a cut

        def cut_and_measure(cuts: dict[int, tuple[int, float]], thread: int) -> tuple[Indices, Array]:
            own = np.ascontiguousarray(fragments[thread, list(cuts)])
            halves = engine.cut_fragments(built, list(cuts.values()), self.cancel, own, scratch[thread])
            return halves, engine.boxes_of(built, self.cancel, halves)

        while True:
            cuts = {}
            for place, (start, stop, depth) in enumerate(pieces):
                box = np.array([boxes[:, place, 0].min(axis=0), boxes[:, place, 1].max(axis=0)])
                if stop - start > largest and (cut := engine.midpoint_cut(built, box, depth)):
                    cuts[place] = cut
                else:
                    finished[pieces[place]] = fragments[:, place]
            if not cuts:
                break
            results = self.map(partial(cut_and_measure, cuts), range(self.size))
            fragments, boxes = map(np.array, zip(*results, strict=True))
            parents, pieces = pieces, []
            for (place, (axis, value)), front in zip(cuts.items(), np.diff(fragments[:, ::2]).sum(axis=0), strict=True):
                start, stop, depth = parents[place]
                middle = start + front.item()
                grown[start, depth] = np.array([(value, start, middle, stop, axis, depth)], engine.SPLIT)
                pieces += [(start, middle, depth + 1), (middle, stop, depth + 1)]
        self._join_fragments(built, np.array([finished[piece] for piece in sorted(finished)]), scratch)
        return list(finished)

    def _join_fragments(self, built: engine.OwnedIndex, fragments: Indices, scratch: Array) -> None:
        """They are by piece and thread, and so in the order that they are to have."""
        sizes = np.diff(fragments)
        places = sizes.cumsum().reshape(sizes.shape) - sizes
        outward = list(np.concatenate([fragments, places], axis=2).swapaxes(0, 1).copy())
        homeward = list(np.concatenate([places, places + sizes, places], axis=2).swapaxes(0, 1).copy())
        for column in range(built.points.shape[1] + 1):
            self.map(partial(engine.copy_fragments, built, column, scratch, False), outward)
            self.map(partial(engine.copy_fragments, built, column, scratch, True), homeward)
