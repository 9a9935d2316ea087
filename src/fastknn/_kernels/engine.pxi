# The search engine. Each instruction set has a stub that includes this file, so all share one source.
# A part uses only the parts above it.

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_PI, NAN, atan2, fabs, floor, frexp, ldexp, nextafter, nextafterf, pow, sin, sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from .simd cimport *

import math

import numpy as np

from .._results import Block
from .._runtime.threads import checkpoint

cnp.import_array()
simd_init()

include "memory.pyx"
include "metrics.pyx"
include "heap.pyx"
include "partition.pyx"
include "candidates.pyx"
include "build.pyx"
include "nodes.pyx"
include "state.pyx"
include "collect.pyx"
include "filter.pyx"
include "search.pyx"
include "results.pyx"
include "walks.pyx"
include "index.pyx"
include "codes.pyx"
include "scan.pyx"
include "job.pyx"
include "direct.pyx"
