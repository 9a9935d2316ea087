# Where answers go. A sink with state of its own has a Sink as its first field, or points to it with `context`.
#
# Uses: search/search

cdef struct Sink:
    void (*take)(Sink*, intp number, Answer answer, Meter*) noexcept nogil
    void* context
    # For answers of one size: (m, width) arrays, which a batch may prefetch.
    double* distances
    intp* rows
    intp width
    intp missing_row  # stands for a neighbour that does not exist


cdef inline void prefetch_answer(const Sink* sink, intp number) noexcept nogil:
    cdef intp first = number * sink.width, last = first + sink.width - 1
    if sink.width:
        prefetch(sink.distances + first)
        prefetch(sink.rows + first)
        prefetch(sink.distances + last)
        prefetch(sink.rows + last)


cdef void write_dense(Sink* sink, intp number, Answer answer, Meter* meter) noexcept nogil:
    cdef double* distances = sink.distances + number * sink.width
    cdef intp* rows = sink.rows + number * sink.width
    cdef intp i
    for i in range(answer.count):
        distances[i], rows[i] = answer.neighbours[i].distance, answer.neighbours[i].row
    for i in range(answer.count, sink.width):
        distances[i], rows[i] = INFINITY, sink.missing_row
    charge(meter, sink.width)


cdef void write_count(Sink* sink, intp number, Answer answer, Meter* _) noexcept nogil:
    sink.rows[number] = answer.count


cdef void ignore(Sink* _sink, intp _number, Answer _answer, Meter* _) noexcept nogil:
    pass


cdef Sink NO_SINK = Sink(ignore, NULL, NULL, NULL, 0, 0)


cdef inline Sink dense_sink(double* distances, intp* rows, intp width, intp missing_row) noexcept nogil:
    return Sink(write_dense, NULL, distances, rows, width, missing_row)


cdef inline Sink count_sink(intp* counts) noexcept nogil:
    return Sink(write_count, NULL, NULL, counts, 0, 0)


cdef struct Lists:
    # Answers of any length, one after another in the order of their arrival.
    Buffer distances
    Buffer rows
    intp count


cdef void write_list(Sink* sink, intp number, Answer answer, Meter* meter) noexcept nogil:
    cdef Lists* lists = <Lists*>sink.context
    cdef intp start = lists.count, i
    cdef double* distances = <double*>reserve(&lists.distances, (start + answer.count) * sizeof(double), meter)
    cdef intp* rows = <intp*>reserve(&lists.rows, (start + answer.count) * sizeof(intp), meter)
    if charge(meter, answer.count):
        for i in range(answer.count):
            distances[start + i], rows[start + i] = answer.neighbours[i].distance, answer.neighbours[i].row
        sink.rows[number] = lists.count = start + answer.count


cdef inline Sink list_sink(Lists* lists, intp* stops) noexcept nogil:
    """`stops` receives where each answer ends."""
    lists.count = 0
    return Sink(write_list, lists, NULL, stops, 0, 0)
