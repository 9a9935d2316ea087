# The rows of one tier, counted and weighed by class.
#
# Uses: search/search, votes/sums, votes/voters, votes/poll, votes/runs

cdef enum:
    WHOLE_WEIGHT = -2  # in place of a digit's place


cdef struct Tally:
    # One for each label that the poll has met. All after the class weight is as new between queries.
    int64_t label
    double class_weight
    double votes  # of the tiers so far
    double nearest  # its nearest member's distance
    intp rows  # in the present tier
    double amount  # their weights
    intp first_piece  # of those, while they are summed
    intp next_touched
    intp next_in_tier
    bint is_touched
    bint is_in_tier


cdef struct Piece:
    int64_t digit
    intp place
    intp following


cdef inline Tally* tally_at(const Poll* poll, intp number) noexcept nogil:
    return <Tally*>poll.memory[TALLY_BUFFER].data + number


cdef intp add_tally(Poll* poll, int64_t label) noexcept nogil:
    if reserve(poll.memory + TALLY_BUFFER, (poll.labels.count + 1) * sizeof(Tally), poll.meter) == NULL:
        return EMPTY
    cdef intp number = enrol(&poll.labels, label, poll.meter)
    cdef Tally* tally = tally_at(poll, max(number, 0))
    if number != EMPTY:
        memset(tally, 0, sizeof(Tally))
        tally.label, tally.class_weight, tally.first_piece = label, weight_of_class(&poll.voters, label), EMPTY
    return number


cdef inline intp tally_for(Poll* poll, int64_t label) noexcept nogil:
    """Its number; EMPTY on failure. A new one may move all the others."""
    cdef intp number = look_up(&poll.labels, label)
    return add_tally(poll, label) if number == EMPTY else number


cdef inline void touch(Poll* poll, intp number, double distance) noexcept nogil:
    cdef Tally* tally = tally_at(poll, number)
    if not tally.is_touched:
        tally.is_touched, tally.nearest, tally.next_touched, poll.touched = True, distance, poll.touched, number


cdef void add_to_tier(Poll* poll, int64_t label, intp rows, intp place, int64_t digit) noexcept nogil:
    """Some rows and, unless the place is ROW_COUNT, a piece of their weight."""
    cdef intp number = tally_for(poll, label)
    cdef Piece* pieces
    if number == EMPTY:
        return
    cdef Tally* tally = tally_at(poll, number)
    if not tally.is_in_tier:
        tally.is_in_tier, tally.next_in_tier, poll.in_tier = True, poll.in_tier, number
    tally.rows += rows
    if place != ROW_COUNT:
        pieces = <Piece*>reserve(poll.memory + PIECE_BUFFER, (poll.piece_count + 1) * sizeof(Piece), poll.meter)
        if pieces != NULL:
            pieces[poll.piece_count], tally.first_piece = Piece(digit, place, tally.first_piece), poll.piece_count
            poll.piece_count += 1


cdef inline void add_row(Poll* poll, intp row, intp column, int sign) noexcept nogil:
    cdef intp place = ROW_COUNT if poll.voters.weights == NULL else WHOLE_WEIGHT
    cdef double weight = sign * weight_of(&poll.voters, row)
    add_to_tier(poll, label_of(&poll.voters, row, column), sign, place, double_bits(weight))


cdef void add_summary(Poll* poll, const Summary* summary, int sign) noexcept nogil:
    cdef const Term* term
    cdef intp place
    for place in range(summary.first_term, summary.stop_term):
        term = term_at(poll, place)
        add_to_tier(poll, term.label, sign * term.digit * (term.place == ROW_COUNT), term.place, sign * term.digit)


cdef void sum_pieces(Poll* poll, Tally* tally) noexcept nogil:
    cdef const Piece* piece
    while tally.first_piece != EMPTY:
        piece = <Piece*>poll.memory[PIECE_BUFFER].data + tally.first_piece
        if piece.place == WHOLE_WEIGHT:
            add_term(poll.total, bits_double(piece.digit))
        else:
            add_digit(poll.total, piece.place, piece.digit)
        tally.first_piece = piece.following


cdef void open_tier(Poll* poll, const Tier* tier, intp column) noexcept nogil:
    """List the tallies of its classes, each with its rows and their amount."""
    cdef const Portion* portion
    cdef Tally* tally
    cdef intp number, i
    for i in range(tier.start, tier.stop):
        if poll.entries[i].row >= 0:
            add_row(poll, poll.entries[i].row, column, 1)
            continue
        portion = portion_of(poll, poll.entries + i)
        add_summary(poll, summary_at(poll, portion.whole + column), 1)
        if portion.own != NO_ROW:
            add_summary(poll, summary_at(poll, portion.own + column), -1)
        elif portion.own_row != NO_ROW:
            add_row(poll, portion.own_row, column, -1)
    number = poll.in_tier
    while number != EMPTY:
        tally = tally_at(poll, number)
        tally.amount = tally.rows
        if poll.voters.weights != NULL:
            sum_pieces(poll, tally)
            tally.amount = take_sum(poll.total, 0)
        if tally.rows:
            touch(poll, number, poll.entries[tier.start].distance)
        number = tally.next_in_tier


cdef inline void close_tier(Poll* poll) noexcept nogil:
    cdef Tally* tally
    while poll.in_tier != EMPTY:
        tally = tally_at(poll, poll.in_tier)
        tally.rows, tally.amount, tally.is_in_tier, poll.in_tier = 0, 0, False, tally.next_in_tier
    poll.piece_count = 0


cdef void summarise_classes(Poll* poll, const Run* run, Summary* summaries) noexcept nogil:
    cdef Tally* tally
    cdef intp column, place, number
    for column in range(poll.voters.columns):
        for place in range(run.count if charge(poll.meter, 8 * run.count) else 0):
            if run_shows(poll, run, place):
                add_row(poll, run.rows[place], column, 1)
        summaries[column].first_term, number = poll.term_count, poll.in_tier
        while number != EMPTY:
            tally = tally_at(poll, number)
            add_to_summary(poll, tally.label, ROW_COUNT, tally.rows)
            sum_pieces(poll, tally)
            move_sum_to_summary(poll, tally.label)
            number = tally.next_in_tier
        summaries[column].stop_term = poll.term_count
        close_tier(poll)
