# The search engine. Each instruction set has a stub that includes this file, so all share one source, and inlining sees
# all of it. A part uses only parts above it, and names them at its top. Only those in python/ touch Python.

cimport cython
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, M_PI, NAN, asin, atan2, cos, fabs, floor, fmod, frexp, hypot, ldexp, nextafter
from libc.math cimport nextafterf, pow, remainder, sin, sqrt, sqrtf
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memcpy, memmove, memset

include "base/simd.pxi"
include "base/reals.pxi"
include "base/rough.pxi"
include "base/matrix.pxi"
include "base/meter.pxi"
include "base/memory.pxi"
include "base/partition.pxi"
include "base/median.pxi"
include "base/extent.pxi"

include "space/metric.pxi"
include "space/embed.pxi"
include "space/bounds.pxi"
include "space/points.pxi"
include "space/leading.pxi"
include "space/refine.pxi"
include "space/query.pxi"
include "space/keys.pxi"

include "tree/nodes.pxi"
include "tree/homes.pxi"
include "tree/split.pxi"
include "tree/link.pxi"
include "tree/boxes.pxi"

include "search/candidates.pxi"
include "search/sort.pxi"
include "search/heap.pxi"
include "search/search.pxi"
include "search/drain.pxi"
include "search/exact.pxi"
include "search/filter.pxi"
include "search/walk.pxi"
include "search/dispatch.pxi"
include "search/collectors/nearest.pxi"
include "search/collectors/within.pxi"
include "search/collectors/by_distance.pxi"
include "search/collectors/by_row.pxi"
include "search/collectors/count.pxi"

include "batch/sinks.pxi"
include "batch/cubes.pxi"
include "batch/codes.pxi"
include "batch/tiles.pxi"
include "batch/shortlist.pxi"
include "batch/float_tiles.pxi"
include "batch/batch.pxi"
include "batch/ordering.pxi"
include "batch/forecast.pxi"
include "batch/packet.pxi"
include "batch/packets.pxi"
include "batch/walks.pxi"
include "batch/scan.pxi"
include "batch/stream.pxi"
include "batch/scans.pxi"
include "batch/run.pxi"

include "python/arrays.pxi"
include "python/calling.pxi"
include "python/metric.pxi"
include "python/index.pxi"
include "python/build.pxi"
include "python/codes.pxi"
include "python/snapshot.pxi"
include "python/blocks.pxi"
include "python/job.pxi"
include "python/versions.pxi"
include "python/searchable.pxi"
include "python/tree.pxi"
include "python/capi.pxi"
include "python/inspection.pxi"
