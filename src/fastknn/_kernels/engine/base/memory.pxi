# Scratch memory that grows as needed, and is kept for the next use.

cdef enum:
    CACHE_LINE = 64


cdef struct Buffer:
    void* data
    intp size


cdef inline char* on_cache_line(void* memory) noexcept nogil:
    return <char*>memory + (-<size_t>memory & (CACHE_LINE - 1))


cdef void* enlarge(Buffer* buffer, intp size, Meter* meter) noexcept nogil:
    cdef void* data = realloc(buffer.data, size)
    if data == NULL:
        fail(meter, NO_MEMORY)
    else:
        buffer.data, buffer.size, meter.has_allocated = data, size, True
    return data


cdef inline void* reserve(Buffer* buffer, intp size, Meter* meter) noexcept nogil:
    """At least `size` bytes, which start with the old contents. NULL on failure, which leaves the buffer as it was."""
    return buffer.data if size < buffer.size else enlarge(buffer, max(size + 1, buffer.size + buffer.size // 2), meter)
