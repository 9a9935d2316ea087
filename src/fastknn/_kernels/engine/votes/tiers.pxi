# From an answer to the tiers that vote.
#
# Uses: search/heap, search/search, votes/voters, votes/poll, votes/runs


cdef intp choose_entries(Poll* poll, Answer answer) noexcept nogil:
    """Copy those that have rows outside the query's fold, and count them. A run's entry now refers to its portion."""
    cdef intp size = answer.count * sizeof(Neighbour)
    cdef Neighbour* entries = <Neighbour*>reserve(poll.memory + ENTRY_BUFFER, size, poll.meter)
    cdef Portion* portions
    cdef intp kept = 0, portion_count = 0, row, i
    for i in range(answer.count if entries != NULL else 0):
        entries[kept], row = answer.neighbours[i], answer.neighbours[i].row
        if row >= 0:
            kept += not poll.leaves_out or fold_of(poll, row) != poll.own_fold
            continue
        portions = <Portion*>reserve(poll.memory + PORTION_BUFFER, (portion_count + 1) * sizeof(Portion), poll.meter)
        if portions != NULL:
            take_portion(poll, answer.runs + ~row, entries[kept].distance, portions + portion_count)
        if poll.meter.status != OK:
            return 0
        entries[kept].row = ~portion_count
        kept += portions[portion_count].rows > 0
        portion_count += 1
    poll.entries = entries
    return kept


cdef inline double weight_at(Weighting weighting, double nearest, double distance) noexcept nogil:
    if weighting == GIVEN:
        return distance
    if weighting == UNIFORM or nearest == INFINITY:
        return 1
    if nearest == 0:
        return distance == 0
    # The power of two just below the nearest distance changes no ratio, and keeps every weight at most 1.
    return (bits_double(double_bits(nearest) & double_bits(INFINITY)) or nearest) / distance


cdef bint read_answer(Poll* poll, intp number, Answer answer) noexcept nogil:
    """Find the tiers up to the largest k. False on failure."""
    cdef intp count = answer.count, k = poll.rule.ks[poll.rule.k_count - 1], rows = 0, stop = 0
    poll.entries, poll.own_fold = answer.neighbours, NO_ROW
    if poll.leaves_out:
        poll.own_row = number if poll.own_rows == NULL else poll.own_rows[number]
        poll.own_fold = fold_of(poll, poll.own_row)
    if answer.runs != NULL or poll.folds != NULL:
        count = choose_entries(poll, answer)
    poll.tiers = <Tier*>reserve(poll.memory + TIER_BUFFER, min(count, k) * sizeof(Tier), poll.meter)
    if not charge(poll.meter, 16 * count * poll.voters.columns):
        return False
    cdef const Neighbour* entries = poll.entries
    cdef Tier* tier = poll.tiers
    while stop < count and rows < k:
        tier.start, tier.before = stop, rows
        tier.weight = weight_at(poll.rule.weighting, entries.distance, entries[stop].distance)
        while True:
            rows += 1 if entries[stop].row >= 0 else portion_of(poll, entries + stop).rows
            stop += 1
            if stop == count or not poll.rule.shares or entries[stop].distance != entries[tier.start].distance:
                break
        tier.stop, tier.rows = stop, rows - tier.before
        tier += 1
    poll.tier_count, poll.rows = tier - poll.tiers, rows
    return True


cdef inline bint is_one_row(const Poll* poll, const Tier* tier) noexcept nogil:
    return tier.stop - tier.start == 1 and poll.entries[tier.start].row >= 0


cdef inline bint is_bad(const Poll* poll, intp row, intp column, bint is_target) noexcept nogil:
    if is_target:
        return not fabs(target_of(&poll.voters, row, column)) < INFINITY
    return is_missing_label(&poll.voters, label_of(&poll.voters, row, column))


cdef void note_bad_rows(Poll* poll, intp column, bint is_target) noexcept nogil:
    """Some voter's label or target is missing."""
    cdef const Neighbour* entry
    cdef const Run* run
    cdef intp i, place
    for i in range(poll.tiers[poll.tier_count - 1].stop):
        entry = poll.entries + i
        if entry.row >= 0:
            if is_bad(poll, entry.row, column, is_target):
                poll.first_bad_row = min(poll.first_bad_row, entry.row)
            continue
        run = &portion_of(poll, entry).run
        for place in range(run.count):
            if run.rows[place] >= poll.first_bad_row:
                break
            if run_shows(poll, run, place) and fold_of(poll, run.rows[place]) != poll.own_fold:
                if is_bad(poll, run.rows[place], column, is_target):
                    poll.first_bad_row = run.rows[place]
