# The one way to run a batch, of one query or of millions.
#
# Uses: space/embed, search/collectors/histogram, batch/sinks, batch/batch, batch/walks, batch/scans

cdef enum:
    EMBEDDED_VALUES = 1 << 22  # working coordinates made at a time


cdef Status run_batch(Batch* batch, intp start, intp stop, Sink* sink, Workspace* workspace) noexcept nogil:
    """Search for a range of the queries, which are as their caller gave them unless they are embedded.

    Any number of threads may run disjoint ranges, each with its own workspace, whose meter the caller has set, and its
    own copy of the batch, which is narrowed to the range until this returns.
    """
    cdef Matrix whole = batch.queries
    cdef intp d = batch.metric.d
    cdef bint embeds = not batch.are_embedded and not keeps_coordinates(batch.metric)
    cdef double* working
    if batch.goal.bins != NULL and batch.goal.bins.row_weights != NULL and batch.segment_count:
        weigh_index(batch.goal.bins, &batch.segments.index, workspace.for_sink, &workspace.meter)
    while start < stop and workspace.meter.status == OK:
        batch.first, batch.queries.data, batch.queries.n = start, address(&whole, start, 0), stop - start
        if embeds:
            if batch.scans:
                batch.queries.n = scan_group_size(batch)
            elif batch.queries.n * d > EMBEDDED_VALUES:
                batch.queries.n = EMBEDDED_VALUES // d
            working = <double*>reserve(&workspace.embedded, batch.queries.n * d * sizeof(double), &workspace.meter)
            if working != NULL:
                embed_all(batch.metric, &batch.queries, working, &workspace.meter)
            batch.queries = Matrix(<char*>working, True, batch.queries.n, d, d, 1)
        if batch.scans:
            scan_batch(batch, sink, workspace)
        else:
            walk_batch(batch, sink, workspace)
        start += batch.queries.n
        batch.queries = whole
    return workspace.meter.status
