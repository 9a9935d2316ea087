# The vote on a class.
#
# Uses: search/heap, votes/voters, votes/poll, votes/tiers, votes/tallies


cdef struct Leader:
    intp number  # of its tally, or EMPTY while no class has a vote
    double score


cdef inline void challenge(const Poll* poll, Leader* leader, intp number, double score) noexcept nogil:
    """Equal votes go to the class with the nearest member if ties are shared, and then to the smallest label."""
    cdef const Tally* challenger
    cdef const Tally* holder
    cdef bint wins = score > leader.score
    if score == leader.score and score > 0:
        challenger, holder = tally_at(poll, number), tally_at(poll, leader.number)
        wins = challenger.label < holder.label
        if poll.rule.shares and challenger.nearest != holder.nearest:
            wins = challenger.nearest < holder.nearest
    leader.number, leader.score = number if wins else leader.number, max(score, leader.score)


cdef inline double shared_score(const Poll* poll, const Tally* tally, const Tier* tier, intp k) noexcept nogil:
    """While k cuts through the open tier. Uniform votes are multiplied by the tier's rows, to stay whole."""
    if poll.rule.weighting == UNIFORM:
        return (tally.votes * tier.rows + tally.amount * (k - tier.before)) * tally.class_weight
    return (tally.votes + tally.amount * (k - tier.before) / tier.rows * tier.weight) * tally.class_weight


cdef intp winner_within(const Poll* poll, const Tier* tier, intp k, intp leader) noexcept nogil:
    cdef Leader best = Leader(leader, 0 if leader == EMPTY else shared_score(poll, tally_at(poll, leader), tier, k))
    cdef intp number = poll.in_tier
    while number != EMPTY:
        challenge(poll, &best, number, shared_score(poll, tally_at(poll, number), tier, k))
        number = tally_at(poll, number).next_in_tier
    return best.number


cdef inline void add_votes(Poll* poll, Leader* leader, intp number, double votes) noexcept nogil:
    cdef Tally* tally = tally_at(poll, number)
    tally.votes += votes
    challenge(poll, leader, number, tally.votes * tally.class_weight)


cdef void decide(Poll* poll, intp column, intp* winners, double* scores) noexcept nogil:
    """Write the winner's tally for each k, or EMPTY; and to `scores`, unless it is NULL, each code's at the last k."""
    cdef Leader leader = Leader(EMPTY, 0)
    cdef const Tier* tier = poll.tiers
    cdef const Neighbour* entry
    cdef intp done = 0, number
    while done < poll.rule.k_count:
        if is_one_row(poll, tier):
            entry = poll.entries + tier.start
            number = tally_for(poll, label_of(&poll.voters, entry.row, column))
            if number == EMPTY:
                return
            touch(poll, number, entry.distance)
            add_votes(poll, &leader, number, weight_of(&poll.voters, entry.row) * tier.weight)
        else:
            open_tier(poll, tier, column)
            while done < poll.rule.k_count and k_at(poll, done) < tier.before + tier.rows:
                winners[done] = winner_within(poll, tier, k_at(poll, done), leader.number)
                done += 1
            if done == poll.rule.k_count:
                break
            number = poll.in_tier
            while number != EMPTY:
                add_votes(poll, &leader, number, tally_at(poll, number).amount * tier.weight)
                number = tally_at(poll, number).next_in_tier
            close_tier(poll)
        while done < poll.rule.k_count and k_at(poll, done) == tier.before + tier.rows:
            winners[done] = leader.number
            done += 1
        tier += 1
    clear_tallies(poll, column, scores)


cdef inline void clear_tallies(Poll* poll, intp column, double* scores) noexcept nogil:
    cdef const Tier* last = poll.tiers + poll.tier_count - 1
    cdef Tally* tally
    while poll.touched != EMPTY:
        tally = tally_at(poll, poll.touched)
        if is_missing_label(&poll.voters, tally.label):
            note_bad_rows(poll, column, False)
        elif scores != NULL and poll.in_tier != EMPTY:
            scores[tally.label] = shared_score(poll, tally, last, k_at(poll, poll.rule.k_count - 1))
        elif scores != NULL:
            scores[tally.label] = tally.votes * tally.class_weight
        tally.votes, tally.is_touched, poll.touched = 0, False, tally.next_touched
    close_tier(poll)
