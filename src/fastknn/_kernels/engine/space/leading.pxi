# In a table whose columns nobody scaled, a few make up most of each distance. A key of those alone is no larger than
# the whole one, so it can rule out a vector of points before the other columns are read.
#
# Uses: space/metric, space/points

cdef enum:
    LEADING_SAMPLES = 64  # pairs of points
    MOST_AXES_BY_COLUMN = 32
    AXES_PER_LEADING_AXIS = 2  # at least, or the second look costs what the first one saves

cdef double LEADING_SHARE = 0.9


cdef void find_leading_axes(Space* space) noexcept nogil:
    """From points that are stored side by side. Each pair has one vote, which its axes share, so no outlier decides."""
    cdef const Matrix* points = &space.points
    cdef double shares[MOST_AXES_BY_COLUMN]
    cdef double terms[MOST_AXES_BY_COLUMN]
    cdef double votes = 0, covered = 0, total
    cdef intp count, spot, widest, i, j
    space.leading_count = 0
    if space.by_row or not BRANCHLESS_AXES < points.d <= MOST_AXES_BY_COLUMN or points.n < LANES * LEADING_SAMPLES:
        return
    memset(shares, 0, sizeof(shares))
    for i in range(LEADING_SAMPLES):
        spot, total = i * points.n // LEADING_SAMPLES, 0
        for j in range(points.d):
            terms[j] = fabs(value_at(points, spot, j) - value_at(points, spot + 1, j)) * space.scales[j]
            terms[j] = terms[j] if space.metric.norm == MANHATTAN else terms[j] * terms[j]
            total += terms[j]
        if 0 < total < INFINITY:
            votes += 1
            for j in range(points.d):
                shares[j] += terms[j] / total
    for count in range(min(points.d // AXES_PER_LEADING_AXIS, <intp>MOST_LEADING_AXES)):
        widest = 0
        for j in range(points.d):
            widest = j if shares[j] > shares[widest] else widest
        space.leading_axes[count], covered, shares[widest] = widest, covered + shares[widest], -1
        if covered > LEADING_SHARE * votes:
            space.leading_count = count + 1
            return
