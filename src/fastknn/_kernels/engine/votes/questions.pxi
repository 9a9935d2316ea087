# What a poll can be asked. Each is a sink whose context is the poll.
#
# Uses: search/search, batch/sinks, votes/sums, votes/voters, votes/poll, votes/tiers, votes/tallies, votes/classes,
#       votes/means


cdef inline void note_decided(Poll* poll, intp number, bint is_decided) noexcept nogil:
    if not is_decided:
        poll.first_undecided = min(poll.first_undecided, number)
    if poll.undecided != NULL:
        poll.undecided[number] = not is_decided


cdef void write_winners(Sink* sink, intp number, Answer answer, Meter* _) noexcept nogil:
    """A label for each column."""
    cdef Poll* poll = <Poll*>sink.context
    cdef intp columns = poll.voters.columns, size = poll.voters.size, winner, column
    cdef bint is_decided = True
    if not read_answer(poll, number, answer):
        return
    for column in range(columns):
        winner = EMPTY
        if poll.rows:
            decide(poll, column, &winner, NULL)
        if winner == EMPTY:
            is_decided = False
            memset(poll.results + (number * columns + column) * size, 0, size)
        else:
            write_label(&poll.voters, tally_at(poll, winner).label, poll.results + (number * columns + column) * size)
    note_decided(poll, number, is_decided)


cdef void write_shares(Sink* sink, intp number, Answer answer, Meter* meter) noexcept nogil:
    """Each code's share of its column's votes."""
    cdef Poll* poll = <Poll*>sink.context
    cdef const intp* starts = poll.voters.class_starts
    cdef intp width = starts[poll.voters.columns], winner, column, code
    cdef double* shares = <double*>poll.results + number * width
    cdef double total
    if not (read_answer(poll, number, answer) and charge(meter, width)):
        return
    memset(shares, 0, width * sizeof(double))
    for column in range(poll.voters.columns):
        if poll.rows:
            decide(poll, column, &winner, shares)
        total = 0
        for code in range(starts[column], starts[column + 1]):
            total += shares[code]
        for code in range(starts[column], starts[column + 1]):
            shares[code] = shares[code] / total if total else NAN


cdef void write_means(Sink* sink, intp number, Answer answer, Meter* _) noexcept nogil:
    cdef Poll* poll = <Poll*>sink.context
    cdef double* means = <double*>poll.results + number * poll.voters.columns
    cdef intp column
    for column in range(poll.voters.columns if read_answer(poll, number, answer) else 0):
        means[column] = NAN
        if poll.rows:
            average(poll, column, means + column, 0)


cdef void write_votes(Sink* sink, intp number, Answer answer, Meter* _) noexcept nogil:
    """Each row's share, where `results` points, for an answer without runs. Those past the last voter are left be."""
    cdef Poll* poll = <Poll*>sink.context
    cdef double* votes = <double*>poll.results
    cdef const Tier* tier
    cdef intp count = 0, place, row, i
    for place in range(poll.tier_count if read_answer(poll, number, answer) else 0):
        tier = poll.tiers + place
        for i in range(tier.start, tier.stop):
            row = poll.entries[i].row
            votes[i] = weight_of(&poll.voters, row) * weight_of_class(&poll.voters, label_of(&poll.voters, row, 0))
            votes[i] *= tier.weight * min(1, <double>(k_at(poll, 0) - tier.before) / tier.rows)
            add_term(poll.total, votes[i])
            if poll.voters.class_weights != NULL and is_bad(poll, row, 0, False):
                poll.first_bad_row = min(poll.first_bad_row, row)
        count = tier.stop
    cdef double total = take_sum(poll.total, 0)
    for i in range(count):
        votes[i] = votes[i] / total if total else NAN


cdef inline void* begin_scoring(Poll* poll, intp number, Answer answer) noexcept nogil:
    """Scratch of two words for each k; or NULL if there are too few rows outside the fold, which is then noted."""
    if not read_answer(poll, number, answer):
        return NULL
    cdef bint has_enough = poll.rows >= poll.rule.ks[poll.rule.k_count - 1]
    note_decided(poll, number, has_enough)
    if not has_enough:
        return NULL
    return reserve(poll.memory + VOTE_BUFFER, 2 * poll.rule.k_count * sizeof(double), poll.meter)


cdef void count_hits(Sink* sink, intp number, Answer answer, Meter* _) noexcept nogil:
    """For each stratum and k, the rows that the others predict rightly."""
    cdef Poll* poll = <Poll*>sink.context
    cdef intp* winners = <intp*>begin_scoring(poll, number, answer)
    cdef intp place
    if winners == NULL:
        return
    cdef int64_t truth = label_of(&poll.voters, poll.own_row, 0)
    cdef int64_t* hits = poll.totals + (0 if poll.strata == NULL else poll.strata[truth]) * poll.rule.k_count
    cdef intp right = tally_for(poll, truth)
    decide(poll, 0, winners, NULL)
    for place in range(poll.rule.k_count if poll.meter.status == OK else 0):
        hits[place] += winners[place] == right


cdef void add_errors(Sink* sink, intp number, Answer answer, Meter* _) noexcept nogil:
    """For each k, a Sum of the squared errors. A row that has no voter with weight adds DBL_MAX."""
    cdef Poll* poll = <Poll*>sink.context
    cdef double* means = <double*>begin_scoring(poll, number, answer)
    cdef intp count = poll.rule.k_count, column, place
    cdef double error
    if means == NULL:
        return
    cdef double* squares = <double*>memset(means + count, 0, count * sizeof(double))
    for column in range(poll.voters.columns):
        average(poll, column, means, 0)
        for place in range(count):
            error = target_of(&poll.voters, poll.own_row, column) - means[place]
            squares[place] += error * error
    for place in range(count):
        add_term(<Sum*>poll.totals + place, squares[place] if squares[place] == squares[place] else DBL_MAX)
