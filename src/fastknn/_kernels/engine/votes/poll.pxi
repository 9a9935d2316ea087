# A poll turns each query's answer into a decision, for several k in one pass.
#
# The answer is taken in tiers of rows at one distance. A tier that lies wholly within k votes in full; the one that
# k cuts through shares the votes that are left. Without sharing, every row is a tier of its own. Sums within a tier
# are exact, so neither the order of its rows matters, nor whether some of them came as a run of copies.
#
#     poll_open                   once for a range of queries
#       read_answer               for each query; it leaves the tiers, and each run's summary
#         decide, or average      for each column of y
#
# Uses: tree/nodes, search/heap, search/search, batch/batch, votes/sums, votes/voters

cdef struct Poll

cdef enum Weighting:
    UNIFORM
    INVERSE_DISTANCE
    GIVEN  # in place of the distances

cdef enum:
    # The poll's use of a workspace's buffers. A directory takes two.
    LABEL_BUFFERS = 0
    RUN_BUFFERS = 2
    ENTRY_BUFFER = 4
    TIER_BUFFER = 5
    PORTION_BUFFER = 6
    SUMMARY_BUFFER = 7
    TERM_BUFFER = 8
    TALLY_BUFFER = 9
    PIECE_BUFFER = 10
    VOTE_BUFFER = 11
    NO_ROW = -1


cdef struct Rule:
    const intp* ks  # ascending
    intp k_count
    Weighting weighting
    bint shares


cdef struct Tier:
    # The entries at one distance.
    intp start
    intp stop
    intp before  # rows in earlier tiers
    intp rows
    double weight  # from its distance


cdef struct Term:
    # Part of a summary: some digit of an exact sum or, at the place ROW_COUNT, a number of rows.
    int64_t label
    int64_t digit
    intp place


cdef struct Summary:
    # Of one column of y, over the visible rows of a run.
    intp rows
    intp first_term
    intp stop_term
    int32_t extremes[4]  # rows: the lowest target, the lowest of another fold than that, and the same for the highest


cdef struct Portion:
    # What a run gives one query: all of it, less the query's own fold. Each is the first of its columns' summaries.
    Run run
    intp rows
    intp whole
    intp own  # or NO_ROW
    intp own_row  # or NO_ROW; it takes the place of `own` if the fold has just this row in the run


cdef struct Poll:
    Voters voters
    Rule rule
    void (*summarise)(Poll*, const Run*, Summary* columns) noexcept nogil
    const uint8_t* hidden
    bint leaves_out  # whether each query is a row, whose fold must not vote
    const intp* own_rows  # by number, unless the number is the row
    const int32_t* folds  # by row; they ascend within a run. NULL if each row is its own
    const intp* strata  # by code: which line of `totals` a right answer counts in
    char* results
    uint8_t* undecided  # by number, or NULL
    int64_t* totals
    intp first_undecided
    intp first_bad_row
    # The rest serves one thread.
    Meter* meter
    Buffer* memory
    Directory labels
    Directory runs
    intp term_count
    intp own_row
    intp own_fold
    const Neighbour* entries
    Tier* tiers
    intp tier_count
    intp rows  # in all tiers
    intp touched  # the first in a list of the tallies that this query has used
    intp in_tier  # and in one of those that the open tier has
    intp piece_count
    Sum* total


cdef inline void poll_open(Poll* poll, Workspace* workspace, Sum* total) noexcept nogil:
    poll.meter, poll.memory, poll.total = &workspace.meter, workspace.for_sink, total
    poll.labels, poll.runs = new_directory(poll.memory + LABEL_BUFFERS), new_directory(poll.memory + RUN_BUFFERS)
    poll.term_count = poll.piece_count = 0
    poll.touched = poll.in_tier = EMPTY
    sum_open(total)


cdef inline intp fold_of(const Poll* poll, intp row) noexcept nogil:
    return row if poll.folds == NULL else poll.folds[row]


cdef inline bint run_shows(const Poll* poll, const Run* run, intp place) noexcept nogil:
    return run.index == NULL or is_visible(poll.hidden, run.index, run.rows + place - run.index.space.rows)


cdef inline const Portion* portion_of(const Poll* poll, const Neighbour* entry) noexcept nogil:
    return <Portion*>poll.memory[PORTION_BUFFER].data + ~entry.row


cdef inline const Summary* summary_at(const Poll* poll, intp place) noexcept nogil:
    return <Summary*>poll.memory[SUMMARY_BUFFER].data + place


cdef inline const Term* term_at(const Poll* poll, intp place) noexcept nogil:
    return <Term*>poll.memory[TERM_BUFFER].data + place


cdef inline intp k_at(const Poll* poll, intp place) noexcept nogil:
    """With fewer rows than k, those vote."""
    return min(poll.rule.ks[place], poll.rows)
