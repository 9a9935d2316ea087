# The vote on a number: the mean of the voters' targets.
#
# Uses: search/search, votes/sums, votes/voters, votes/poll, votes/runs, votes/tiers

cdef enum:
    OVERFLOW_EXPONENT = -40  # no sum of 2^31 doubles, each times 2 to this, overflows


cdef struct Span:
    # Of the targets that have weight.
    double lowest
    double highest
    bint has_bad_target


cdef inline double term_of_row(const Poll* poll, intp row, intp column) noexcept nogil:
    """The column after the last is the weight itself."""
    cdef double weight = weight_of(&poll.voters, row)
    return weight if column == poll.voters.columns else weight * target_of(&poll.voters, row, column)


cdef intp extreme_row(const Poll* poll, const Run* run, intp column, double sign, intp other_fold) noexcept nogil:
    """Of the rows outside a fold, the one whose target times `sign` is least. A bad target comes before all."""
    cdef double least = INFINITY, value
    cdef intp found = NO_ROW, row, place
    for place in range(run.count):
        row = run.rows[place]
        if run_shows(poll, run, place) and fold_of(poll, row) != other_fold:
            value = sign * target_of(&poll.voters, row, column)
            if not fabs(value) < INFINITY:
                return row
            if value < least and weight_of(&poll.voters, row) > 0:
                least, found = value, row
    return found


cdef void summarise_targets(Poll* poll, const Run* run, Summary* summaries) noexcept nogil:
    cdef Summary* summary
    cdef intp column, place, end, row
    for column in range(poll.voters.columns + 1):
        summary = summaries + column
        if not charge(poll.meter, 32 * run.count):
            return
        for place in range(run.count):
            if run_shows(poll, run, place):
                add_term(poll.total, term_of_row(poll, run.rows[place], column))
        summary.first_term = poll.term_count
        move_sum_to_summary(poll, 0)
        summary.stop_term = poll.term_count
        for end in range(2 if column < poll.voters.columns else 0):
            row = summary.extremes[2 * end] = extreme_row(poll, run, column, 1 - 2 * end, NO_ROW)
            if row != NO_ROW and poll.leaves_out:
                row = extreme_row(poll, run, column, 1 - 2 * end, fold_of(poll, row))
            summary.extremes[2 * end + 1] = row


cdef inline void add_digits_of(Poll* poll, const Summary* summary, int sign) noexcept nogil:
    cdef intp place
    for place in range(summary.first_term, summary.stop_term):
        add_digit(poll.total, term_at(poll, place).place, sign * term_at(poll, place).digit)


cdef double sum_exactly(Poll* poll, const Tier* tier, intp column, int exponent) noexcept nogil:
    cdef const Portion* portion
    cdef intp i
    for i in range(tier.start, tier.stop):
        if poll.entries[i].row >= 0:
            add_term(poll.total, term_of_row(poll, poll.entries[i].row, column))
            continue
        portion = portion_of(poll, poll.entries + i)
        add_digits_of(poll, summary_at(poll, portion.whole + column), 1)
        if portion.own != NO_ROW:
            add_digits_of(poll, summary_at(poll, portion.own + column), -1)
        elif portion.own_row != NO_ROW:
            add_term(poll.total, -term_of_row(poll, portion.own_row, column))
    return take_sum(poll.total, exponent)


cdef inline double sum_of_tier(Poll* poll, const Tier* tier, intp column, int exponent) noexcept nogil:
    if exponent == 0 and is_one_row(poll, tier):
        return term_of_row(poll, poll.entries[tier.start].row, column)
    return sum_exactly(poll, tier, column, exponent)


cdef inline void widen_span(const Poll* poll, Span* span, intp row, intp column, double tier_weight) noexcept nogil:
    cdef double target = target_of(&poll.voters, row, column)
    span.has_bad_target |= not fabs(target) < INFINITY
    if tier_weight > 0 and weight_of(&poll.voters, row) > 0:
        span.lowest, span.highest = min(span.lowest, target), max(span.highest, target)


cdef inline void span_tier(const Poll* poll, const Tier* tier, intp column, Span* span) noexcept nogil:
    cdef intp row, i, end
    for i in range(tier.start, tier.stop):
        if poll.entries[i].row >= 0:
            widen_span(poll, span, poll.entries[i].row, column, tier.weight)
            continue
        for end in range(4):
            row = summary_at(poll, portion_of(poll, poll.entries + i).whole + column).extremes[end]
            if row != NO_ROW and fold_of(poll, row) != poll.own_fold:
                widen_span(poll, span, row, column, tier.weight)


cdef void average(Poll* poll, intp column, double* means, int exponent) noexcept nogil:
    """Write the mean for each k; NaN while no voter has weight. The targets are summed times 2^exponent."""
    cdef const Tier* tier = poll.tiers
    cdef Span span = Span(INFINITY, -INFINITY, False)
    cdef double total = 0, total_weight = 0, group, amount, share, weight, mean
    cdef bint overflows = False
    cdef intp done = 0
    while done < poll.rule.k_count:
        group = sum_of_tier(poll, tier, column, exponent)
        amount = tier.rows if poll.voters.weights == NULL else sum_of_tier(poll, tier, poll.voters.columns, 0)
        span_tier(poll, tier, column, &span)
        while done < poll.rule.k_count and k_at(poll, done) <= tier.before + tier.rows:
            share = tier.weight * (k_at(poll, done) - tier.before)
            weight = total_weight + share * (amount / tier.rows)
            mean = (total + share * (group / tier.rows)) / weight
            overflows |= weight > 0 and not fabs(mean) < INFINITY
            mean = ldexp(mean, -exponent) if exponent else mean
            # Rounding must not take it past every target.
            means[done] = max(span.lowest, min(mean, span.highest)) if weight > 0 else NAN
            done += 1
        total += tier.weight * group
        total_weight += tier.weight * amount
        tier += 1
    if span.has_bad_target:
        note_bad_rows(poll, column, True)
    elif overflows and exponent == 0:
        average(poll, column, means, OVERFLOW_EXPONENT)
