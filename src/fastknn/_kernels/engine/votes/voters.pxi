# What the rows vote with. Labels and targets are read where their owner keeps them, and only for rows that are found.
#
# Uses: tree/nodes

cdef enum NumberKind:
    CODES  # int32 places in a list of classes; a negative one is a missing label
    SIGNED
    UNSIGNED
    REAL


cdef struct Voters:
    const char* values
    NumberKind kind
    intp size  # of a value; like the steps, in bytes
    intp row_step
    intp column_step
    intp columns
    const double* weights  # by row, or NULL
    const double* class_weights  # by code, or NULL
    const intp* class_starts  # the first code of each column, and then the number of codes


cdef inline const char* value_of(const Voters* voters, intp row, intp column) noexcept nogil:
    return voters.values + row * voters.row_step + column * voters.column_step


cdef inline int64_t integer_at(const char* value, intp size, bint is_signed) noexcept nogil:
    if size == 8:
        return (<const int64_t*>value)[0]
    if size == 4:
        return (<const int32_t*>value)[0] if is_signed else <int64_t>(<const uint32_t*>value)[0]
    if size == 2:
        return (<const short*>value)[0] if is_signed else <int64_t>(<const uint16_t*>value)[0]
    return (<const signed char*>value)[0] if is_signed else <int64_t>(<const uint8_t*>value)[0]


cdef inline double target_of(const Voters* voters, intp row, intp column) noexcept nogil:
    cdef const char* value = value_of(voters, row, column)
    if voters.kind == REAL:
        return (<const double*>value)[0] if voters.size == 8 else (<const float*>value)[0]
    if voters.kind == UNSIGNED:
        return <double><uint64_t>integer_at(value, voters.size, False)
    return <double>integer_at(value, voters.size, True)


cdef inline int64_t label_of(const Voters* voters, intp row, intp column) noexcept nogil:
    """An integer that orders like the label."""
    cdef double real
    if voters.kind == REAL:
        real = target_of(voters, row, column)
        return ordered_bits(double_bits(real + 0.0)) if real == real else INT64_MIN
    if voters.kind == UNSIGNED:
        return integer_at(value_of(voters, row, column), voters.size, False) ^ INT64_MIN
    return integer_at(value_of(voters, row, column), voters.size, True)


cdef inline bint is_missing_label(const Voters* voters, int64_t label) noexcept nogil:
    return label < 0 if voters.kind == CODES else voters.kind == REAL and label == INT64_MIN


cdef inline void write_label(const Voters* voters, int64_t label, char* target) noexcept nogil:
    """In the type that it came in."""
    if voters.kind == REAL:
        label = ordered_bits(label)
        label = label if voters.size == 8 else float_bits(<float>bits_double(label))
    elif voters.kind == UNSIGNED:
        label ^= INT64_MIN
    if voters.size == 8:
        (<int64_t*>target)[0] = label
    elif voters.size == 4:
        (<uint32_t*>target)[0] = <uint32_t>label
    elif voters.size == 2:
        (<uint16_t*>target)[0] = <uint16_t>label
    else:
        (<uint8_t*>target)[0] = <uint8_t>label


cdef inline double weight_of(const Voters* voters, intp row) noexcept nogil:
    return 1 if voters.weights == NULL else voters.weights[row]


cdef inline double weight_of_class(const Voters* voters, int64_t label) noexcept nogil:
    return 1 if voters.class_weights == NULL or label < 0 else voters.class_weights[label]
