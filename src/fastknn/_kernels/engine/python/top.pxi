# The top cuts of a build, on several threads.
#
# Each thread cuts its own stretch of the points, so that a node's points lie in one fragment of each stretch. At the
# end the fragments are moved together. They keep their order, so the tree is the one that a single thread would build.
# `fragments` is always a C-ordered intp array with a (start, stop) in each row.
#
# Uses: space/points, tree/split, python/arrays, python/calling, python/index


def boxes_of(OwnedIndex built not None, CancelFlag cancel, cnp.ndarray fragments not None):
    """The lows and the highs of each."""
    cdef const Matrix* points = &built.index.space.points
    cdef const intp* ends = <intp*>data_of(fragments)
    cdef intp count = len(fragments), i
    boxes = np.empty((count, 2, points.d))
    cdef double* box = <double*>data_of(boxes)
    cdef Meter meter = begin_call(cancel)
    for i in range(count):
        if not charge(&meter, (ends[2 * i + 1] - ends[2 * i]) * points.d):
            break
        if points.is_double:
            box_of_columns(points, <double*>points.data, ends[2 * i], ends[2 * i + 1], box + 2 * i * points.d)
        else:
            box_of_columns(points, <float*>points.data, ends[2 * i], ends[2 * i + 1], box + 2 * i * points.d)
    end_call(&meter)
    return boxes


def midpoint_cut(OwnedIndex built not None, cnp.ndarray box not None, intp depth):
    """The axis and the value that the midpoint rule takes for points with this box; None if it takes none."""
    cdef Space corners = built.index.space
    cdef Builder builder
    cdef Split split = Split(0, 0, 0, 2, 0, depth)
    cdef Meter meter = new_meter()
    columns = np.ascontiguousarray(box.T, np.float64 if corners.points.is_double else np.float32)
    memset(&builder, 0, sizeof(builder))
    builder.space, builder.rule, builder.meter, corners.points.column_step = &corners, MIDPOINT, &meter, 2
    if depth >= median_depth_for(corners.points.n):
        return None
    if corners.points.is_double:
        return (split.axis, split.value) if choose_axis(&builder, <double*>data_of(columns), &split) != NULL else None
    return (split.axis, split.value) if choose_axis(&builder, <float*>data_of(columns), &split) != NULL else None


cdef inline intp cut_fragment(Builder* builder, coord* points, Split split) noexcept nogil:
    cdef intp count = split.stop - split.start
    cdef const coord* column = column_of(builder, points, split.axis, split.start, count)
    cdef intp front = mark_below(column, count, <coord>split.value, builder.marks)
    move_marked(builder, points, split.start, count)
    return split.start + front


def scratch_for_stretches(OwnedIndex built not None, intp count):
    """A row of bytes for each of so many equal stretches: a column to partition, and then its marks."""
    cdef intp longest = len(built) // count + 1
    cdef intp size = column_bytes(built.index.space.points.is_double, longest) + mark_bytes(longest)
    return np.empty((count, padded(size)), np.uint8)


def cut_fragments(
    OwnedIndex built not None, list cuts not None, CancelFlag cancel, cnp.ndarray fragments not None,
    cnp.ndarray scratch not None,
):
    """Partition each at its (axis, value). Returns the lower and the upper half of each in turn."""
    cdef const Space* space = &built.index.space
    cdef Builder builder
    cdef Split split
    cdef Meter meter
    cdef intp longest = np.diff(fragments).max(), middle
    halves = []
    memset(&builder, 0, sizeof(builder))
    builder.space, builder.meter, builder.scratch = space, &meter, data_of(scratch)
    builder.marks = <uint16_t*>(<char*>builder.scratch + column_bytes(space.points.is_double, longest))
    for (split.axis, split.value), (split.start, split.stop) in zip(cuts, fragments.tolist()):
        meter = begin_call(cancel)
        charge(&meter, split.stop - split.start)
        if space.points.is_double:
            middle = cut_fragment(&builder, <double*>space.points.data, split)
        else:
            middle = cut_fragment(&builder, <float*>space.points.data, split)
        end_call(&meter)
        halves += [(split.start, middle), (middle, split.stop)]
    return np.array(halves, np.intp)


def copy_fragments(OwnedIndex built not None, intp column, cnp.ndarray scratch not None, bint back, cnp.ndarray moves):
    """Copy each (start, stop, place) of `moves` from a column to that place in the scratch, or back.

    The column after the last is the rows. The scratch has room for n values of the points' type.
    """
    cdef const Matrix* points = &built.index.space.points
    cdef char* values = address(points, 0, column) if column < points.d else <char*>built.index.space.rows
    cdef char* spare = <char*>data_of(scratch)
    cdef const intp* move = <intp*>data_of(moves)
    cdef intp size = 4 << (points.is_double and column < points.d), count = len(moves), _
    with nogil:
        for _ in range(count):
            if back:
                memcpy(values + move[0] * size, spare + move[2] * size, (move[1] - move[0]) * size)
            else:
                memcpy(spare + move[2] * size, values + move[0] * size, (move[1] - move[0]) * size)
            move += 3
