# The order of the steps of a build. Without a team it takes no Python, which is most of what a small tree would cost.
#
# Uses: tree/boxes, python/arrays, python/metric, python/index

from functools import partial


cdef class Recipe:
    """`rule` is None for a flat index. One that `gathers` moves only rows while it grows, and is filled afterwards."""

    cdef readonly str rule
    cdef readonly intp leaf_size
    cdef readonly bint gathers, by_row

    def __cinit__(self, str rule, intp leaf_size, bint gathers, bint by_row):
        self.rule, self.leaf_size, self.gathers, self.by_row = rule, leaf_size, gathers, by_row


cdef int number_spots(OwnedIndex built, cnp.ndarray numbers, team) except -1:
    if team is None:
        built.number(numbers, None, 0, built.index.space.points.n)
    else:
        team.run_ranges(partial(built.number, numbers), len(built))
    return 0


cdef int fill_index(OwnedIndex built, cnp.ndarray points, bint in_order, team) except -1:
    """Returns whether the type can hold them. The copy is what is checked, as another thread may write to `points`."""
    cdef double largest
    if team is None:
        largest = built.fill(points, in_order, None, 0, built.index.space.points.n)
    else:
        largest = max(team.run_ranges(partial(built.fill, points, in_order), len(built)))
    return built.index.space.points.is_double or largest <= LARGEST_FLOAT32_POINT


cdef cnp.ndarray points_to_cut(OwnedIndex built, cnp.ndarray points, team):
    if not built.index.space.metric.keeps_lengths:
        return points
    units = np.empty((len(points), built.index.space.points.d), points.dtype)
    if team is None:
        built.write_unit_vectors(points, units, None, 0, len(built))
    else:
        team.run_ranges(partial(built.write_unit_vectors, points, units), len(built))
    return units


cpdef OwnedIndex build_index(
    OwnedMetric metric, Recipe recipe, cnp.ndarray points, cnp.ndarray chosen=None, cnp.ndarray rows=None, team=None
):
    """Index points as they are to be stored: all, or those at the `chosen` places. `rows` gives each place's row, if
    it is not the place itself. Both are int32. A team has `run_ranges`, and `grow` for all the splits in preorder."""
    if metric.metric.keeps_lengths and not (recipe.by_row and (recipe.gathers or recipe.rule is None)):
        raise ValueError("points that are kept with their lengths must be stored by row")
    if metric.metric.needs_double:
        points = points.astype(np.float64, copy=False)
    elif is_narrow_type(points) and (recipe.gathers or chosen is not None):
        points = points.astype(np.float32)  # they are not read in order
    cdef intp n = len(points if chosen is None else chosen), leaf_size = min(recipe.leaf_size, n)
    cdef OwnedIndex built = OwnedIndex.__new__(OwnedIndex, n, metric, matrix_of(points).is_double, recipe.by_row)
    number_spots(built, None, team)
    if chosen is not None:
        number_spots(built, chosen, team)
    cdef bint fits = recipe.gathers or fill_index(built, points, chosen is None, team)
    if fits and recipe.rule is not None:
        source = points_to_cut(built, points, team) if recipe.gathers else None
        if team is None:
            built.link(built.grow(source, recipe.rule, leaf_size, None, 0, n, 0, False), leaf_size)
        else:
            built.link(team.grow(built, recipe, partial(built.grow, source, recipe.rule, leaf_size)), leaf_size)
        fits = not recipe.gathers or fill_index(built, points, False, team)
    if not fits:
        return build_index(metric, recipe, points.astype(np.float64), chosen, rows, team)
    if rows is not None:
        number_spots(built, rows, team)
    if team is None:
        built.fit(None, 0, built.index.tree.node_count)
    else:
        team.run_ranges(built.fit, built.index.tree.node_count)
    finish_index(&built.index)
    return built
