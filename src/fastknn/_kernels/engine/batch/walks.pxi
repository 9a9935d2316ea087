# Running a batch by walks.
#
# Uses: tree/nodes, tree/homes, search/search, search/drain, search/dispatch, batch/sinks, batch/batch, batch/ordering,
#       batch/forecast, batch/crowds

cdef enum:
    SMALLEST_SORTED_BATCH = 64
    STRETCH = 512  # queries
    GROUP = 8  # queries that walk in step
    LARGEST_GROUPED_K = 128  # past it, a group's candidates would leave the cache


cdef inline void walk_segments(
    const Batch* batch, Search** group, const int32_t* homes, intp count, double guess
) noexcept nogil:
    """Run aimed searches. `homes` are those in the first segment, or NULL."""
    cdef const Index* index
    cdef Search* entered[GROUP]
    cdef intp place, size, i
    for i in range(count):
        search_begin(group[i], guess)
    for place in range(batch.segment_count):
        index, size = &batch.segments[place].index, 0
        for i in range(count):
            if search_enter(group[i], index):
                group[i].walk.home = home_for(index, &group[i].query) if place or homes == NULL else homes[i]
                entered[size] = group[i]
                size += 1
        if group[0].meter.status != OK:
            return
        walk_tree(entered, size)
        drain(entered, size)


cdef void walk_group(
    const Batch* batch, Search* searches, int32_t* homes, intp count, Forecast* forecast
) noexcept nogil:
    """With a forecast, each search tries its guesses until one holds k points."""
    cdef Search* unfinished[GROUP]
    cdef Search* search
    cdef intp left = count, attempt = 1, kept, i
    cdef double guess
    cdef bint is_short
    for i in range(count):
        unfinished[i] = searches + i
    while left:
        guess = guess_for(forecast, attempt)
        walk_segments(batch, unfinished, homes, left, guess)
        kept = 0
        for i in range(left):
            search = unfinished[kept] = unfinished[i]
            homes[kept] = homes[i]
            is_short = (search.result.heap.size < batch.goal.k) & (search.result.run_count == 0)
            kept += is_short & (guess < search.query.max_distance)
        if attempt == 1 and guess < INFINITY:
            learn_margin(forecast, count - kept, kept)
        left, attempt = kept, attempt + 1
    for i in range(count if forecast != NULL else 0):
        learn_level(forecast, searches + i)


cdef inline void prefetch_query(const Batch* batch, const Sink* sink, intp query) noexcept nogil:
    prefetch(address(&batch.queries, query, 0))
    prefetch(address(&batch.queries, query, batch.queries.d - 1))
    prefetch_answer(sink, number_of(batch, query))


cdef inline intp group_size_for(const Batch* batch) noexcept nogil:
    return 1 if LARGEST_GROUPED_K < batch.goal.k < ANY_NUMBER else GROUP


cdef void walk_visits(
    const Batch* batch, Search* searches, const Visit* visits, intp count, bint jumps, Forecast* forecast, Sink* sink
) noexcept nogil:
    cdef int32_t homes[GROUP]
    cdef intp done = 0, size, i
    while done < count and searches.meter.status == OK:
        size = min(group_size_for(batch), count - done)
        for i in range(size):
            if jumps:
                prefetch_query(batch, sink, visits[min(done + i + GROUP, count - 1)].query)
            aim(batch, searches + i, visits[done + i].query)
            homes[i] = visits[done + i].home
        walk_group(batch, searches, homes, size, forecast if 1 < batch.goal.k < ANY_NUMBER else NULL)
        for i in range(size):
            deliver(searches + i, sink)
        done += size


cdef void walk_listed(const Batch* batch, int32_t* listed, intp total, Sink* sink, Workspace* workspace) noexcept nogil:
    """Take short stretches while the queries prove to be in spatial order; once they do not, sort all the rest."""
    cdef Search* searches = open_searches(workspace, batch, group_size_for(batch))
    cdef Forecast forecast = new_forecast()
    cdef intp start = 0, disordered = 0, count
    cdef int32_t* homes
    cdef Visit* visits
    cdef bint jumps = True
    vi_store(listed + total, vi_splat(0))
    while start < total and workspace.meter.status == OK:
        count = total - start if disordered > 1 or total - start < 2 * STRETCH else STRETCH
        visits = <Visit*>reserve(&workspace.visits, count * sizeof(Visit), &workspace.meter)
        homes = <int32_t*>reserve(&workspace.scratch, ordering_bytes(batch, count), &workspace.meter)
        if workspace.meter.status != OK:
            return
        if batch.are_stored:
            list_stored(batch, listed + start, count, visits)
        else:
            jumps = sort_by_home(batch, listed + start, count, homes, visits)
            disordered = disordered + 1 if jumps else 0
        walk_visits(batch, searches, visits, count, jumps, &forecast, sink)
        start += count


cdef void walk_in_order(Batch batch, Sink* sink, Workspace* workspace) noexcept nogil:
    cdef Meter* meter = &workspace.meter
    cdef int32_t* listed = <int32_t*>reserve(&workspace.listed, (batch.queries.n + LANES) * sizeof(int32_t), meter)
    cdef double* scratch = <double*>reserve(&workspace.scratch, LANES * batch.queries.d * sizeof(double), meter)
    if meter.status != OK:
        return
    cdef intp count = list_queries(&batch, listed, scratch, sink, meter)
    if count and can_share_walks(&batch) and (batch.are_stored or are_dense(&batch, listed, count)):
        count = walk_crowd(&batch, listed, count, sink, workspace)
    if count:
        walk_listed(&batch, listed, count, sink, workspace)


cdef bint is_worth_ordering(const Batch* batch) noexcept nogil:
    """A short batch with a fixed bound is answered in the order given, which its sink relies on."""
    if batch.segment_count == 0 or batch.segments.index.tree.nodes == NULL:
        return False
    if batch.queries.n >= SMALLEST_SORTED_BATCH:
        return True
    return batch.goal.k < ANY_NUMBER and crowd_the_leaves(batch, batch.queries.n) and can_share_walks(batch)


cdef void walk_batch(const Batch* batch, Sink* sink, Workspace* workspace) noexcept nogil:
    cdef Search* search
    cdef intp query = 0
    if batch.queries.n >= SMALLEST_CROWD and is_worth_ordering(batch):
        walk_in_order(batch[0], sink, workspace)
        return
    search = open_searches(workspace, batch, 1)
    while query < batch.queries.n and workspace.meter.status == OK:
        aim(batch, search, query)
        walk_segments(batch, &search, NULL, 1, INFINITY)
        deliver(search, sink)
        query += 1
