# Running a kernel from Python: the GIL, Ctrl-C, and statuses as exceptions.
#
# A kernel starts with the GIL held, since most calls are shorter than giving it up is worth. Its meter releases it once
# some work is done, and from then on takes it back now and then to run signal handlers.

cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState*)
    int PyErr_CheckSignals()
    void* PyErr_Occurred()

cdef enum:
    WORK_WITH_GIL = 16_000  # a few microseconds


class BadPoint(ValueError):
    """A point is not finite, or has no place in the metric. The caller finds out which."""


class Cancelled(Exception):
    """Another thread of the same call has failed."""


@cython.final
cdef class CancelFlag:
    """Once set, it stops every kernel that was given it."""

    cdef int value

    def set(self):
        self.value = True


cdef void let_python_run(Meter* meter) noexcept nogil:
    if meter.context != NULL:
        PyEval_RestoreThread(<PyThreadState*>meter.context)
        if PyErr_CheckSignals():
            fail(meter, CANCELLED)
    meter.context = PyEval_SaveThread()


cdef inline Meter begin_call(CancelFlag cancel) noexcept:
    """Until `end_call`, no Python object may be touched outside a `with gil` function."""
    cdef Meter meter = new_meter()
    meter.next_poll, meter.on_poll = WORK_WITH_GIL, let_python_run
    if cancel is not None:
        meter.cancel = &cancel.value
    return meter


cdef inline int end_call(Meter* meter) except -1 nogil:
    """Returns whether the kernel finished within its budget."""
    if meter.context != NULL:
        PyEval_RestoreThread(<PyThreadState*>meter.context)
    return meter.status == OK or raise_for(meter.status)


cdef int raise_for(Status status) except -1 with gil:
    if PyErr_Occurred():  # by a signal handler or a sink
        return -1
    if status == NO_MEMORY:
        raise MemoryError("the search or the build ran out of memory")
    if status == BAD_POINT:
        raise BadPoint
    if status == TOO_MANY_LEAVES:
        raise ValueError("leaf_size is too small for this many rows")
    if status == CANCELLED:
        raise Cancelled
    return False
