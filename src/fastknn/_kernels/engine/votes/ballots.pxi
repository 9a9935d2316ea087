# Answers that were found elsewhere, such as on several shards, on their way to the same poll.
#
# Uses: search/heap, search/search, batch/sinks, batch/batch, votes/poll, votes/questions

cdef struct Ballots:
    intp count  # of queries
    const intp* offsets  # into the next three
    const double* distances
    const intp* starts  # into the rows; several rows are a run of copies
    const intp* stops
    const int32_t* rows


cdef void count_ballots(const Ballots* ballots, Sink* sink, Workspace* workspace) noexcept nogil:
    cdef Poll* poll = <Poll*>sink.context
    cdef char* results = poll.results
    cdef Answer answer
    cdef Neighbour* neighbours
    cdef Run* runs
    cdef intp number, first, start, i
    for number in range(ballots.count):
        first = ballots.offsets[number]
        answer.count, answer.runs = ballots.offsets[number + 1] - first, NULL
        neighbours = <Neighbour*>reserve(&workspace.visits, answer.count * sizeof(Neighbour), poll.meter)
        runs = <Run*>reserve(&workspace.scratch, answer.count * sizeof(Run), poll.meter)
        if poll.meter.status != OK:
            return
        for i in range(answer.count):
            start = ballots.starts[first + i]
            neighbours[i] = Neighbour(ballots.distances[first + i], ballots.rows[start])
            if ballots.stops[first + i] - start > 1:
                runs[i] = Run(ballots.rows + start, ballots.stops[first + i] - start, NULL)
                neighbours[i].row, answer.runs = ~i, runs
        answer.neighbours = neighbours
        if sink.take == write_votes:
            poll.results = results + first * sizeof(double)
        sink.take(sink, number, answer, poll.meter)
