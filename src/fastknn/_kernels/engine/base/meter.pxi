# How a kernel reports failure, and how it is stopped.
#
# Kernels raise nothing. The first failure stays in the meter, every long loop charges the meter and ends when that
# returns False, and the caller reads the status at the end.

cdef enum Status:
    OK = 0
    BAD_ARGUMENT = -1
    NO_MEMORY = -2
    BAD_POINT = -3  # not finite, or not a point of this metric
    CANCELLED = -4
    OVER_BUDGET = -5
    TOO_MANY_LEAVES = -6

cdef enum:
    POLL_WORK = 20_000_000  # a few tens of milliseconds at most


cdef struct Meter:
    int64_t work  # coordinates visited, roughly
    int64_t next_poll
    int64_t budget
    Status status
    const int* cancel  # a flag that another thread may set, or NULL
    void (*on_poll)(Meter*) noexcept nogil  # or NULL
    void* context  # for `on_poll`
    bint has_allocated
    int64_t exact_boxes, float_tiles, shared, projected  # how often each special path ran


cdef inline Meter new_meter() noexcept nogil:
    cdef Meter meter
    memset(&meter, 0, sizeof(Meter))
    meter.next_poll, meter.budget = POLL_WORK, INT64_MAX
    return meter


cdef inline void set_budget(Meter* meter, int64_t work) noexcept nogil:
    """Fail once this much more is done."""
    meter.budget = meter.work + work
    meter.next_poll = min(meter.next_poll, meter.budget)


cdef inline void fail(Meter* meter, Status status) noexcept nogil:
    if meter.status == OK:
        meter.status, meter.next_poll = status, 0


cdef bint poll(Meter* meter) noexcept nogil:
    if meter.work >= meter.budget:
        fail(meter, OVER_BUDGET)
    if meter.cancel != NULL and meter.cancel[0]:
        fail(meter, CANCELLED)
    if meter.status == OK:
        meter.next_poll = min(meter.work + POLL_WORK, meter.budget)
        if meter.on_poll != NULL:
            meter.on_poll(meter)
    return meter.status == OK


cdef inline bint charge(Meter* meter, int64_t work) noexcept nogil:
    """Count work, and say whether to go on."""
    meter.work += work
    return meter.work < meter.next_poll or poll(meter)
