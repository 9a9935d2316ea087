# Numbers from 0 up for 64-bit keys, in the order in which they are met: a hash table with linear probing.

cdef enum:
    FIRST_DIRECTORY_BITS = 6
    SLOTS_PER_KEY = 4
    EMPTY = -1


cdef struct Directory:
    Buffer* slots  # each a number, or EMPTY
    Buffer* keys  # by number
    intp count
    int bits


cdef inline int32_t* slot_for(const Directory* directory, int64_t key) noexcept nogil:
    """The slot that has the key's number, or that is to get it."""
    cdef int32_t* slots = <int32_t*>directory.slots.data
    cdef size_t place = <uint64_t>key * 0x9E3779B97F4A7C15ULL >> (64 - directory.bits)  # 2^64 over the golden ratio
    while slots[place] != EMPTY and (<int64_t*>directory.keys.data)[slots[place]] != key:
        place = (place + 1) & ((<size_t>1 << directory.bits) - 1)
    return slots + place


cdef bint directory_resize(Directory* directory, int bits, Meter* meter) noexcept nogil:
    cdef intp size = <intp>1 << bits, number
    reserve(directory.slots, size * sizeof(int32_t), meter)
    reserve(directory.keys, size // SLOTS_PER_KEY * sizeof(int64_t), meter)
    if meter.status != OK:
        return False
    directory.bits = bits
    memset(directory.slots.data, EMPTY, size * sizeof(int32_t))
    for number in range(directory.count):
        slot_for(directory, (<int64_t*>directory.keys.data)[number])[0] = number
    return True


cdef inline Directory new_directory(Buffer* two_buffers) noexcept nogil:
    return Directory(two_buffers, two_buffers + 1, 0, 0)


cdef inline intp look_up(const Directory* directory, int64_t key) noexcept nogil:
    """The key's number, or EMPTY."""
    return slot_for(directory, key)[0] if directory.count else EMPTY


cdef inline intp enrol(Directory* directory, int64_t key, Meter* meter) noexcept nogil:
    """Give a new key its number. EMPTY on failure."""
    if (directory.count + 1) * SLOTS_PER_KEY > <intp>1 << directory.bits:
        if not directory_resize(directory, max(directory.bits + 1, <int>FIRST_DIRECTORY_BITS), meter):
            return EMPTY
    slot_for(directory, key)[0], (<int64_t*>directory.keys.data)[directory.count] = directory.count, key
    directory.count += 1
    return directory.count - 1
