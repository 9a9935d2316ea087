# A run of copies is summarised once, when a poll first meets it. Each query then takes the summary, less its own fold.
#
# Uses: search/search, votes/sums, votes/poll

cdef enum:
    ROW_COUNT = -1


cdef void add_to_summary(Poll* poll, int64_t label, intp place, int64_t digit) noexcept nogil:
    cdef Term* terms = <Term*>reserve(poll.memory + TERM_BUFFER, (poll.term_count + 1) * sizeof(Term), poll.meter)
    if terms != NULL:
        terms[poll.term_count] = Term(label, digit, place)
        poll.term_count += 1


cdef void move_sum_to_summary(Poll* poll, int64_t label) noexcept nogil:
    cdef int place
    for place in range(poll.total.first, poll.total.last + 1):
        if poll.total.digits[place]:
            add_to_summary(poll, label, place, poll.total.digits[place])
    take_sum(poll.total, 0)


cdef intp summary_for(Poll* poll, const Run* run, bint is_part) noexcept nogil:
    """The place of its first summary. Those of the other columns follow, and then one for the weights."""
    cdef int64_t key = <size_t>run.rows + is_part
    cdef intp width = poll.voters.columns + 1, number = look_up(&poll.runs, key), rows = 0, place
    cdef Summary* summaries
    if number == EMPTY:
        number = enrol(&poll.runs, key, poll.meter)
        summaries = <Summary*>reserve(poll.memory + SUMMARY_BUFFER, (number + 1) * width * sizeof(Summary), poll.meter)
        if poll.meter.status != OK:
            return 0
        for place in range(run.count):
            rows += run_shows(poll, run, place)
        summaries[number * width].rows = rows
        poll.summarise(poll, run, summaries + number * width)
    return number * width


cdef inline intp first_from_fold(const Poll* poll, const Run* run, intp fold) noexcept nogil:
    cdef intp start = 0, count = run.count, half
    while count > 1:
        half = count >> 1
        start += half * (fold_of(poll, run.rows[start + half - 1]) < fold)
        count -= half
    return start + (fold_of(poll, run.rows[start]) < fold)


cdef void take_portion(Poll* poll, const Run* run, double distance, Portion* portion) noexcept nogil:
    cdef Run own = Run(run.rows, 0, run.index)
    portion.run, portion.whole, portion.own, portion.own_row = run[0], summary_for(poll, run, False), NO_ROW, NO_ROW
    if poll.folds != NULL:
        own.rows += first_from_fold(poll, run, poll.own_fold)
        own.count = run.rows + first_from_fold(poll, run, poll.own_fold + 1) - own.rows
    elif poll.leaves_out and distance == 0:
        own.rows += first_from_fold(poll, run, poll.own_row)
        own.count = own.rows < run.rows + run.count and own.rows[0] == poll.own_row
    if own.count > 1:
        portion.own = summary_for(poll, &own, True)
    elif own.count and run_shows(poll, &own, 0):
        portion.own_row = own.rows[0]
    if poll.meter.status == OK:
        portion.rows = summary_at(poll, portion.whole).rows - (portion.own_row != NO_ROW)
        portion.rows -= 0 if portion.own == NO_ROW else summary_at(poll, portion.own).rows
