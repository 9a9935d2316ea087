# Guessing the k-th distance of the next queries from those before them.
#
# A walk whose threshold stands still is much cheaper than one that must lower it. If k points lie within a guess they
# are the k nearest; if not, the search starts over. So a guess is a typical k-th distance times a margin. Both are
# logarithms, for which the bits of a double serve: adding OCTAVE to them doubles it.
#
# Uses: search/heap, search/search

cdef enum:
    GUESSES = 2  # the second has twice the margin, and the third search has no guess
    HITS_PER_MISS = 8  # the margin rises a step with a miss and falls 1/8 step with a hit, and so settles at this ratio
    LEVEL_MEMORY = 4  # queries

cdef int64_t OCTAVE = 1LL << 52
cdef int64_t MARGIN_STEP = OCTAVE // 128


cdef struct Forecast:
    int64_t level  # a running mean; 0 until there is one
    int64_t margin


cdef inline Forecast new_forecast() noexcept nogil:
    return Forecast(level=0, margin=OCTAVE // 4)


cdef inline double guess_for(const Forecast* forecast, intp attempt) noexcept nogil:
    """Attempts count from 1."""
    if forecast == NULL or forecast.level == 0 or attempt > GUESSES:
        return INFINITY
    return bits_double(forecast.level + min(attempt * forecast.margin, double_bits(INFINITY) - forecast.level))


cdef inline void learn_margin(Forecast* forecast, intp hits, intp misses) noexcept nogil:
    forecast.margin += misses * MARGIN_STEP - hits * MARGIN_STEP // HITS_PER_MISS
    forecast.margin = max(MARGIN_STEP, min(forecast.margin, 2 * OCTAVE))


cdef inline void learn_level(Forecast* forecast, const Search* search) noexcept nogil:
    """Where keys need an offset or fail, the k-th distance has a great many points close behind it, so no guess
    helps."""
    cdef const Heap* heap = &search.result.heap
    cdef int64_t latest = double_bits(heap.items[heap.k - 1].distance) if heap.size == heap.k else 0
    if search.walk.is_exact or search.thresholds.margin.offset > 0:
        forecast.level = 0
    elif latest:
        forecast.level += (latest - forecast.level) // LEVEL_MEMORY if forecast.level else latest
