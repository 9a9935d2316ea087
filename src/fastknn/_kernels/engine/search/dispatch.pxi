# The two ways to gather candidates, each led to the copy that was compiled for the index's form and type.
#
# Uses: space/metric, space/keys, search/search, search/filter, search/walk

cdef inline bint is_straight(const Search* search) noexcept nogil:
    return not (search.query.wraps | search.query.is_pulled)


cdef inline intp axes_to_unroll(const Search* search) noexcept nogil:
    """The unrolled forms take gaps as they are, and look no row up."""
    cdef bint is_simple = search.goal.hidden == NULL and search.goal.trace == NULL and is_straight(search)
    return search.index.unrolled_axes if is_simple else 0


cdef inline void walk_tree_in(Search** searches, intp count, const coord* points) noexcept nogil:
    cdef intp axes = axes_to_unroll(searches[0])
    cdef Norm norm = searches[0].index.space.metric.norm
    if axes == 3:
        walk_tree_as(searches, count, <Volume*>NULL, points)
    elif axes == 2:
        walk_tree_as(searches, count, <Plane*>NULL, points)
    elif norm == EUCLIDEAN:
        walk_tree_as(searches, count, <Euclidean*>NULL, points)
    elif norm == MANHATTAN:
        walk_tree_as(searches, count, <Manhattan*>NULL, points)
    elif norm == CHEBYSHEV:
        walk_tree_as(searches, count, <Chebyshev*>NULL, points)
    else:
        walk_tree_as(searches, count, <Minkowski*>NULL, points)


cdef void walk_tree(Search** searches, intp count) noexcept nogil:
    """The searches have entered the same index, and know their homes in it."""
    cdef const Matrix* points
    cdef intp alike
    while count:
        points, alike = &searches[0].index.space.points, 1
        while alike < count and is_straight(searches[alike]) == is_straight(searches[0]):
            alike += 1
        if points.is_double:
            walk_tree_in(searches, alike, <const double*>points.data)
        else:
            walk_tree_in(searches, alike, <const float*>points.data)
        searches, count = searches + alike, count - alike


cdef inline void filter_blocks_in(
    Search* search, int32_t* starts, int32_t* masks, intp count, const coord* points
) noexcept nogil:
    cdef Norm norm = search.index.space.metric.norm
    if norm == EUCLIDEAN:
        filter_blocks_as(search, starts, masks, count, <Euclidean*>NULL, points)
    elif norm == MANHATTAN:
        filter_blocks_as(search, starts, masks, count, <Manhattan*>NULL, points)
    elif norm == CHEBYSHEV:
        filter_blocks_as(search, starts, masks, count, <Chebyshev*>NULL, points)
    else:
        filter_blocks_as(search, starts, masks, count, <Minkowski*>NULL, points)


cdef void filter_blocks(Search* search, int32_t* starts, int32_t* masks, intp count) noexcept nogil:
    cdef const Matrix* points = &search.index.space.points
    if points.is_double:
        filter_blocks_in(search, starts, masks, count, <const double*>points.data)
    else:
        filter_blocks_in(search, starts, masks, count, <const float*>points.data)
