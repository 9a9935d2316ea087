# The k best neighbours, as a bounded max-heap on (distance, row).
#
# The heap is stored backwards, root last, so that an ascending array is a valid heap. Neighbours mostly arrive in
# order: while a short insertion keeps the array ascending, nothing is sifted and nothing is left to sort.

cdef enum:
    LONGEST_INSERTION = 48


cdef struct Neighbour:
    double distance
    intp row


cdef struct Heap:
    Neighbour* items  # the best `size`, then `ties` more that are as far as the k-th
    intp k
    intp size
    intp ties
    bint keeps_ties
    bint ascending
    Buffer memory


cdef inline bint precedes(Neighbour a, Neighbour b) noexcept nogil:
    return a.distance < b.distance or (a.distance == b.distance and a.row < b.row)


cdef inline void heap_clear(Heap* heap) noexcept nogil:
    heap.size = heap.ties = 0
    heap.ascending = True


cdef inline bint heap_reserve(Heap* heap, intp more, Meter* meter) noexcept nogil:
    cdef void* items = reserve(&heap.memory, (heap.size + heap.ties + more) * sizeof(Neighbour), meter)
    heap.items = <Neighbour*>heap.memory.data
    return items != NULL


cdef void sift_down(Neighbour* root, intp size, intp hole, Neighbour item) noexcept nogil:
    cdef intp child = 2 * hole + 1
    while child < size:
        child += child + 1 < size and precedes(root[-child], root[-child - 1])
        if not precedes(item, root[-child]):
            break
        root[-hole] = root[-child]
        hole, child = child, 2 * child + 1
    root[-hole] = item


cdef void heapify(Heap* heap) noexcept nogil:
    cdef Neighbour* root = heap.items + heap.size - 1
    cdef intp i
    for i in range(heap.size // 2 - 1, -1, -1):
        sift_down(root, heap.size, i, root[-i])


cdef inline bint insert_in_order(Heap* heap, intp hole, Neighbour item) noexcept nogil:
    if hole > LONGEST_INSERTION and precedes(item, heap.items[hole - LONGEST_INSERTION]):
        heap.ascending = False
    if heap.ascending:
        while hole and precedes(item, heap.items[hole - 1]):
            heap.items[hole] = heap.items[hole - 1]
            hole -= 1
        heap.items[hole] = item
    return heap.ascending


cdef void heap_push(Heap* heap, Neighbour item) noexcept nogil:
    """Offer a neighbour, for which `heap_reserve` has made room."""
    cdef Neighbour* root
    cdef Neighbour loser = item
    if heap.size < heap.k:
        heap.size += 1
        if not insert_in_order(heap, heap.size - 1, item):
            heap.items[heap.size - 1] = item
            if heap.size == heap.k:
                heapify(heap)
        return
    root = heap.items + heap.k - 1
    if precedes(item, root[0]):
        loser = root[0]
        if not insert_in_order(heap, heap.k - 1, item):
            sift_down(root, heap.k, 0, item)
        if root.distance < loser.distance:
            heap.ties = 0
    if heap.keeps_ties and loser.distance == root.distance:
        heap.items[heap.k + heap.ties] = loser
        heap.ties += 1


cdef inline void heap_push_all(
    Heap* heap, const double* distances, const int32_t* spots, const int32_t* rows, intp count, double bound
) noexcept nogil:
    """Offer the spots that are within the bound. A leading run that ascends strictly is simply appended."""
    cdef Neighbour* items = heap.items
    cdef double previous = -1
    cdef intp done = 0, most = 0 if heap.size else min(count, heap.k), i
    while done < most and previous < distances[done]:
        previous = distances[done]
        items[done].distance, items[done].row = previous, rows[spots[done]]
        done += 1
    while done and distances[done - 1] > bound:
        done -= 1
    heap.size += done
    for i in range(done, count):
        if distances[i] <= bound:
            heap_push(heap, Neighbour(distances[i], rows[spots[i]]))


cdef void heap_sort(Heap* heap, Meter* meter) noexcept nogil:
    """Put the best `size` in ascending order."""
    cdef Neighbour* root = heap.items + heap.size - 1
    cdef Neighbour last
    cdef intp i
    if heap.size < heap.k:
        heapify(heap)
    for i in range(heap.size - 1, 0, -1):
        last = root[-i]
        root[-i] = root[0]
        sift_down(root, i, 0, last)
        if not charge(meter, 128):
            return
    for i in range(heap.size // 2):
        heap.items[i], root[-i] = root[-i], heap.items[i]
