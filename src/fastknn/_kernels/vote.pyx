# The decision rules. They read ragged lists of neighbours, nearest first, and decide for several k in one pass.
#
# The list is taken in groups of rows at one distance. A group that lies wholly within k is added to the running votes;
# the one that k cuts through shares the votes that are left. Without sharing, every row is a group of its own.

cimport cython
from libc.math cimport INFINITY, fabs, ldexp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

cdef extern from "simd.h":
    pass  # for its pragma against fused multiply-adds

include "sums.pxi"

ctypedef Py_ssize_t intp


cdef enum Weights:
    UNIFORM
    INVERSE_DISTANCE
    GIVEN

WEIGHTS = {"uniform": UNIFORM, "distance": INVERSE_DISTANCE, "given": GIVEN}


cdef struct Voters:
    const double* distances
    intp count
    Weights weights
    bint shares


cdef inline intp group_end(const Voters* voters, intp start) noexcept nogil:
    cdef intp stop = start + 1
    while voters.shares and stop < voters.count and voters.distances[stop] == voters.distances[start]:
        stop += 1
    return stop


cdef inline double weight_at(const Voters* voters, intp place) noexcept nogil:
    cdef double nearest = voters.distances[0], unit
    cdef uint64_t bits
    if voters.weights == GIVEN:
        return voters.distances[place]
    if voters.weights == UNIFORM or nearest == INFINITY:
        return 1
    if nearest == 0:
        return voters.distances[place] == 0
    # The power of two just below the nearest distance changes no ratio, and keeps every weight at most 1.
    memcpy(&bits, &nearest, 8)
    bits &= 0x7FFULL << 52
    memcpy(&unit, &bits, 8)
    return (unit or nearest) / voters.distances[place]


cdef struct Tally:
    # One per class; all zero between queries.
    double votes
    double nearest
    intp in_group
    bint seen


cdef inline bint beats(
    const Tally* tallies, bint shares, int32_t label, double votes, int32_t leader, double leading_votes
) noexcept nogil:
    if votes != leading_votes:
        return votes > leading_votes
    if shares and tallies[label].nearest != tallies[leader].nearest:
        return tallies[label].nearest < tallies[leader].nearest
    return label < leader


cdef inline double shared_votes(
    const Tally* tally, intp left, intp tied, double weight, Weights weights
) noexcept nogil:
    """A class's votes when `tied` rows share `left` of them. Uniform votes are multiplied by `tied`, to stay whole."""
    if weights != UNIFORM:
        return tally.votes + <double>tally.in_group * left / tied * weight
    return tally.votes * tied + <double>tally.in_group * left


cdef inline void decide(
    const Voters* voters, const int32_t* labels, const intp* ks, intp k_count, Tally* tallies, int32_t* present,
    int32_t* winners, double* shares,
) noexcept nogil:
    """Write the winner for each k, ascending; and to `shares`, if not NULL, each class's share at the last k."""
    cdef intp start = 0, stop = 0, done = 0, present_count, i
    cdef int32_t leader = labels[0], winner, label
    cdef double weight, votes, winning_votes
    cdef Tally* tally
    while done < k_count:
        start, stop = stop, group_end(voters, stop)
        weight = weight_at(voters, start)
        for i in range(start, stop):
            tally = tallies + labels[i]
            tally.nearest = tally.nearest if tally.seen else voters.distances[i]
            tally.seen = True
        if ks[done] < stop:
            present_count = 0
            for i in range(start, stop):
                present[present_count] = labels[i]
                present_count += tallies[labels[i]].in_group == 0
                tallies[labels[i]].in_group += 1
            while done < k_count and ks[done] < stop:
                winner = leader
                winning_votes = shared_votes(tallies + leader, ks[done] - start, stop - start, weight, voters.weights)
                for i in range(present_count):
                    label = present[i]
                    votes = shared_votes(tallies + label, ks[done] - start, stop - start, weight, voters.weights)
                    if beats(tallies, True, label, votes, winner, winning_votes):
                        winner, winning_votes = label, votes
                winners[done] = winner
                done += 1
            if done == k_count:
                break
            for i in range(present_count):
                tallies[present[i]].in_group = 0
        for i in range(start, stop):
            label = labels[i]
            tallies[label].votes += weight
            if label != leader and beats(
                tallies, voters.shares, label, tallies[label].votes, leader, tallies[leader].votes
            ):
                leader = label
        if ks[done] == stop:
            winners[done] = leader
            done += 1
    if shares != NULL:
        for i in range(stop):
            shares[labels[i]] = shared_votes(
                tallies + labels[i], ks[k_count - 1] - start, stop - start, weight, voters.weights
            )
    for i in range(stop):
        memset(tallies + labels[i], 0, sizeof(Tally))


cdef inline double group_sum(const double* values, intp count, intp step, double scale, int64_t* digits) noexcept nogil:
    """The same sum in any order of the rows. `digits` is zero before and after."""
    cdef int first = DIGITS, last = 0, place
    cdef intp i
    if count <= 2:
        return values[0] * scale + (values[step] * scale if count == 2 else 0)
    for i in range(count):
        if values[i * step]:
            place = add_exactly(digits, values[i * step] * scale)
            first, last = min(first, place), max(last, place + 2)
    return take_total(digits, first, last)


cdef inline bint average(
    const Voters* voters, const double* targets, intp step, const intp* ks, intp k_count, double scale,
    int64_t* digits, double* means,
) noexcept nogil:
    """Write the mean for each k, summing the targets times a power of two. False if a sum overflowed."""
    cdef intp start, stop = 0, done = 0, i
    cdef double total = 0, total_weight = 0, lowest = INFINITY, highest = -INFINITY, weight, group, share, mean
    cdef bint overflows = False
    while done < k_count:
        start, stop = stop, group_end(voters, stop)
        weight, group = weight_at(voters, start), group_sum(targets + start * step, stop - start, step, scale, digits)
        for i in range(start, stop if weight else start):
            lowest, highest = min(lowest, targets[i * step]), max(highest, targets[i * step])
        while done < k_count and ks[done] <= stop:
            share = weight * (ks[done] - start)
            mean = (total + share * (group / (stop - start))) / (total_weight + share) / scale
            overflows |= not fabs(mean) < INFINITY
            means[done * step] = max(lowest, min(mean, highest))  # rounding must not take it past every target
            done += 1
        total += weight * group
        total_weight += weight * (stop - start)
    return not overflows


@cython.final
cdef class Rule:
    """A decision rule for an ascending list of k.

    `weights` is "uniform", "distance", or "given" when the distances passed in are the weights themselves.
    """

    cdef const intp[::1] ks
    cdef Weights weights
    cdef readonly bint shares

    def __cinit__(self, ks, str weights, bint shares):
        self.ks, self.weights, self.shares = np.array(ks, np.intp), WEIGHTS[weights], shares

    cdef int require_voters(self, const intp[::1] offsets) except -1:
        """No kernel trusts a count that it did not make."""
        cdef intp query
        for query in range(offsets.shape[0] - 1):
            if offsets[query + 1] - offsets[query] < self.ks[self.ks.shape[0] - 1]:
                raise ValueError("a query has fewer than k neighbours")
        return 0

    cdef inline Voters voters_of(self, const intp* offsets, const double* distances) noexcept nogil:
        return Voters(distances + offsets[0], offsets[1] - offsets[0], self.weights, self.shares)

    def vote(
        self, const intp[::1] offsets, const double[::1] distances, const int32_t[::1] labels, intp class_count,
        bint probabilities=False,
    ):
        """The winning class for each query and k, or each class's probability at the last k."""
        cdef intp count = offsets.shape[0] - 1, query
        self.require_voters(offsets)
        winners = np.empty((count, self.ks.shape[0]), np.int32)
        shares = np.zeros((count if probabilities else 0, class_count))
        cdef int32_t[:, ::1] winner_view = winners
        cdef double[:, ::1] share_view = shares
        cdef unsigned char[::1] memory = np.zeros((class_count + 1) * (sizeof(Tally) + sizeof(int32_t)), np.uint8)
        cdef Tally* tallies = <Tally*>&memory[0]
        cdef Voters voters
        with nogil:
            for query in range(count):
                voters = self.voters_of(&offsets[query], &distances[0])
                decide(
                    &voters, &labels[offsets[query]], &self.ks[0], self.ks.shape[0], tallies,
                    <int32_t*>(tallies + class_count), &winner_view[query, 0],
                    &share_view[query, 0] if probabilities else NULL,
                )
        if not probabilities:
            return winners
        return shares / shares.sum(axis=1, keepdims=True)

    def mean(self, const intp[::1] offsets, const double[::1] distances, const double[:, ::1] targets):
        """The mean for each query, k and target column."""
        cdef intp count = offsets.shape[0] - 1, step = targets.shape[1], query, column
        self.require_voters(offsets)
        means = np.empty((count, self.ks.shape[0], step))
        cdef double[:, :, ::1] view = means
        cdef Voters voters
        cdef int64_t digits[DIGITS]
        cdef double scale
        memset(digits, 0, sizeof(digits))
        with nogil:
            for query in range(count):
                voters = self.voters_of(&offsets[query], &distances[0])
                for column in range(step):
                    scale = 1
                    while not average(
                        &voters, &targets[offsets[query], column], step, &self.ks[0], self.ks.shape[0], scale, digits,
                        &view[query, 0, column],
                    ) and scale == 1:
                        scale = 1.0 / (1LL << 40)
        return means
