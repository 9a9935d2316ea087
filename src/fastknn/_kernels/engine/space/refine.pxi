# The refine step: the one definition of each distance, in float64, summed in column order.
#
# Uses: space/metric, space/lengths, space/points

cdef enum:
    LONGEST_SINGLE_SUM = 32  # the processor overlaps shorter chains by itself. Below NARROWEST_WITH_LENGTHS
    LARGEST_PRODUCT_POWER = 16

cdef double SMALLEST_SAFE_SUM = 1e-280  # below it, terms that underflowed could matter


cdef struct Queries:
    const double* points
    const int32_t* owners  # for each spot, where its query starts; NULL if there is just one


cdef inline const double* query_of(Queries queries, intp place) noexcept nogil:
    return queries.points if queries.owners == NULL else queries.points + queries.owners[place]


cdef inline double weighted_separation(const Space* space, const double* query, intp spot, intp axis) noexcept nogil:
    cdef double difference = value_at(&space.points, spot, axis) - query[axis]
    return space.metric.roots[axis] * separation(space.metric, difference, axis)


cdef inline double raised(double base, double p) noexcept nogil:
    cdef double product = base
    cdef int _
    if p > LARGEST_PRODUCT_POWER or p != <int>p:
        return pow(base, p)
    for _ in range(1, <int>p):
        product *= base
    return product


cdef double rescaled_distance(const Space* space, const double* query, intp spot) noexcept nogil:
    """The norm, with the largest term factored out so that no power overflows or underflows."""
    cdef double largest = 0, total = 0, term
    cdef int exponent
    cdef intp j = 0
    while j < space.points.d and value_at(&space.points, spot, j) == query[j]:
        j += 1
    for j in range(j, space.points.d):
        largest = max(largest, weighted_separation(space, query, spot, j))
    if largest == 0 or largest == INFINITY:
        return largest
    if space.metric.norm == EUCLIDEAN:
        frexp(largest, &exponent)  # a power of two scales without rounding, so equal sums still tie
        for j in range(space.points.d):
            term = ldexp(weighted_separation(space, query, spot, j), -exponent)
            total += term * term
        return ldexp(sqrt(total), exponent)
    for j in range(space.points.d):
        total += raised(weighted_separation(space, query, spot, j) / largest, space.metric.p)
    return largest * pow(total, 1 / space.metric.p)


cdef inline double term_of(const Metric* metric, Norm norm, bint is_bare, double difference, intp axis) noexcept nogil:
    if not is_bare:
        difference = separation(metric, difference, axis)
    cdef double weighted = difference if is_bare or norm == CHEBYSHEV else metric.weights[axis] * difference
    return weighted * difference if norm == EUCLIDEAN else fabs(weighted)


cdef inline double with_term(Norm norm, double total, double term) noexcept nogil:
    return max(total, term) if norm == CHEBYSHEV else total + term


cdef inline void add_chain_terms(
    const Metric* metric, Norm norm, bint is_bare, const coord** rows, const Length* lengths, const double* query,
    intp first, intp width, double* totals,
) noexcept nogil:
    cdef double terms[TERMS_AT_ONCE * CHAINS]
    cdef double value
    cdef intp j
    cdef int i
    for j in range(width):
        for i in range(CHAINS):
            value = rows[i][first + j] if lengths == NULL else unit_coordinate(rows[i][first + j], lengths[i])
            terms[j * CHAINS + i] = term_of(metric, norm, is_bare, value - query[first + j], first + j)
    add_terms(terms, width, norm == CHEBYSHEV, totals)


cdef inline void sum_chains(
    const Metric* metric, Norm norm, bint is_bare, const coord** rows, const Length* lengths, const double* query,
    double* sums,
) noexcept nogil:
    """CHAINS rows. As many more addresses follow them, from which memory is fetched meanwhile."""
    cdef double totals[CHAINS]
    cdef intp d = metric.d, first = 0, line, i
    for i in range(CHAINS):
        totals[i] = 0
    while first + TERMS_AT_ONCE <= d:
        for i in range(CHAINS):
            for line in range(TERMS_AT_ONCE * sizeof(coord) // CACHE_LINE):
                prefetch(<const char*>(rows[CHAINS + i] + first) + line * CACHE_LINE)
        add_chain_terms(metric, norm, is_bare, rows, lengths, query, first, TERMS_AT_ONCE, totals)
        first += TERMS_AT_ONCE
    for first in range(first, d):
        add_chain_terms(metric, norm, is_bare, rows, lengths, query, first, 1, totals)
    for i in range(CHAINS):
        sums[i] = totals[i]


cdef void sum_wide_rows(
    const Space* space, const coord* points, const double* query, const int32_t* spots, intp count, double* sums
) noexcept nogil:
    """Each call has constant arguments, so that it compiles to a loop of its own."""
    cdef const Metric* metric = space.metric
    cdef const coord* rows[2 * CHAINS]
    cdef Length lengths[CHAINS]
    cdef intp done = 0, i
    while done < count:
        for i in range(2 * CHAINS):
            rows[i] = points + spots[min(done + i, count - 1)] * metric.d
        if space.lengths != NULL:
            for i in range(CHAINS):
                lengths[i] = space.lengths[spots[min(done + i, count - 1)]]
            sum_chains(metric, EUCLIDEAN, True, &rows[0], lengths, query, sums + done)
        elif metric.norm == MANHATTAN:
            sum_chains(metric, MANHATTAN, False, &rows[0], NULL, query, sums + done)
        elif metric.norm == CHEBYSHEV:
            sum_chains(metric, CHEBYSHEV, False, &rows[0], NULL, query, sums + done)
        elif metric.is_bare:
            sum_chains(metric, EUCLIDEAN, True, &rows[0], NULL, query, sums + done)
        else:
            sum_chains(metric, EUCLIDEAN, False, &rows[0], NULL, query, sums + done)
        done += CHAINS


cdef inline void sum_all(
    const Space* space, const coord* points, Norm norm, bint is_bare, intp d, Queries queries,
    const int32_t* spots, intp count, double* sums,
) noexcept nogil:
    cdef const coord* row
    cdef double total, difference
    cdef intp i, j
    for i in range(count):
        row, total = points + spots[i] * space.points.row_step, 0
        for j in range(d):
            difference = row[j * space.points.column_step] - query_of(queries, i)[j]
            total = with_term(norm, total, term_of(space.metric, norm, is_bare, difference, j))
        sums[i] = total


cdef inline void sum_powers(
    const Space* space, const coord* points, Queries queries, const int32_t* spots, intp count, double* sums
) noexcept nogil:
    """Likewise."""
    cdef intp d = space.points.d
    if d > LONGEST_SINGLE_SUM and space.by_row and queries.owners == NULL:
        sum_wide_rows(space, points, queries.points, spots, count, sums)
    elif space.metric.norm == MANHATTAN:
        sum_all(space, points, MANHATTAN, False, d, queries, spots, count, sums)
    elif space.metric.norm == CHEBYSHEV:
        sum_all(space, points, CHEBYSHEV, False, d, queries, spots, count, sums)
    elif not space.metric.is_bare:
        sum_all(space, points, EUCLIDEAN, False, d, queries, spots, count, sums)
    elif d == 2:
        sum_all(space, points, EUCLIDEAN, True, 2, queries, spots, count, sums)
    elif d == 3:
        sum_all(space, points, EUCLIDEAN, True, 3, queries, spots, count, sums)
    else:
        sum_all(space, points, EUCLIDEAN, True, d, queries, spots, count, sums)


cdef inline double angle(const Space* space, const double* query, intp spot, double chord) noexcept nogil:
    cdef double total = 0, term
    cdef intp j
    for j in range(3):
        term = value_at(&space.points, spot, j) + query[j]
        total += term * term
    return space.metric.sphere.radius * (2 * atan2(chord, sqrt(total)))


cdef inline void take_roots(
    const Space* space, Queries queries, const int32_t* spots, intp count, double* sums
) noexcept nogil:
    cdef intp done = 0, i
    cdef unsigned doubtful
    cdef vd totals
    while REGS <= 2 and count - done > 2 * REGS:
        totals = vd_load(sums + done)
        doubtful = ~(vd_less(vd_splat(SMALLEST_SAFE_SUM), totals) & vd_less(totals, vd_splat(INFINITY)))
        doubtful &= first_lanes(count - done)
        vd_store(sums + done, vd_sqrt(totals))
        while doubtful:
            i = done + first_lane(doubtful)
            sums[i] = rescaled_distance(space, query_of(queries, i), spots[i])
            doubtful &= doubtful - 1
        done += LANES
    for i in range(done, count):
        if SMALLEST_SAFE_SUM < sums[i] < INFINITY:
            sums[i] = sqrt(sums[i])
        else:
            sums[i] = rescaled_distance(space, query_of(queries, i), spots[i])


cdef inline void refine_pairs(
    const Space* space, Queries queries, const int32_t* spots, intp count, double* distances
) noexcept nogil:
    """The reported distance to each spot. `distances` has room for whole vectors."""
    cdef intp i
    if space.metric.norm == MINKOWSKI:
        for i in range(count):
            distances[i] = rescaled_distance(space, query_of(queries, i), spots[i])
        return
    if space.points.is_double:
        sum_powers(space, <double*>space.points.data, queries, spots, count, distances)
    else:
        sum_powers(space, <float*>space.points.data, queries, spots, count, distances)
    if space.metric.report == COSINE:
        for i in range(count):
            distances[i] /= 2
    elif space.metric.norm == EUCLIDEAN:
        take_roots(space, queries, spots, count, distances)
        if space.metric.report == ANGLE:
            for i in range(count):
                distances[i] = angle(space, query_of(queries, i), spots[i], distances[i])


cdef void refine(
    const Space* space, const double* query, const int32_t* spots, intp count, double* distances
) noexcept nogil:
    refine_pairs(space, Queries(query, NULL), spots, count, distances)


cdef inline int64_t refine_work(const Space* space, intp count) noexcept nogil:
    return count * (space.points.d + 8) * (32 if space.metric.norm == MINKOWSKI else 2)
