/* Search a fastknn tree from C or C++. Add fastknn.get_include() to the include path; there is nothing to link.
 *
 * A searcher serves one thread at a time, and searches without the GIL. A point is the tree's d doubles, as Python takes
 * them. Each search returns how many rows it found, or a negative code.
 */
#ifndef FASTKNN_H
#define FASTKNN_H

#include <Python.h>

enum {
    FASTKNN_BAD_ARGUMENT = -1, /* a point that Python would refuse, k < 1, or a negative or NaN distance */
    FASTKNN_NO_MEMORY = -2
};

typedef struct fastknn_searcher fastknn_searcher;

/* Private. Later versions only add to its end, so that compiled callers keep working. A searcher starts with its address. */
typedef struct fastknn_table {
    int version;
    fastknn_searcher *(*open)(PyObject *);
    void (*close)(fastknn_searcher *);
    Py_ssize_t (*nearest)(fastknn_searcher *, const double *, Py_ssize_t, double, double *, Py_ssize_t *);
    Py_ssize_t (*within)(fastknn_searcher *, const double *, double, const double **, const Py_ssize_t **);
    Py_ssize_t (*count)(fastknn_searcher *, const double *, double);
} fastknn_table;

enum { FASTKNN_TABLE_VERSION = 1 };
#define FASTKNN_CAPSULE "fastknn._c_table"
#define FASTKNN_TABLE_OF(searcher) (*(const fastknn_table **)(searcher))

/* Needs the GIL. The searcher keeps the tree as it now is. On failure: NULL, with a Python exception set. */
static inline fastknn_searcher *fastknn_open(PyObject *tree) {
    const fastknn_table *table = (const fastknn_table *)PyCapsule_Import(FASTKNN_CAPSULE, 0);
    if (table && table->version < FASTKNN_TABLE_VERSION) {
        PyErr_SetString(PyExc_ImportError, "this module was compiled for a newer fastknn");
        return NULL;
    }
    return table ? table->open(tree) : NULL;
}

/* Takes the GIL if it is not held. NULL is ignored. */
static inline void fastknn_close(fastknn_searcher *searcher) {
    if (searcher) FASTKNN_TABLE_OF(searcher)->close(searcher);
}

/* Fills k distances and k rows, nearest first, padded with (inf, n). */
static inline Py_ssize_t fastknn_nearest(fastknn_searcher *searcher, const double *q, Py_ssize_t k, double max_distance,
                                         double *distances, Py_ssize_t *rows) {
    if (!searcher) return FASTKNN_BAD_ARGUMENT;
    return FASTKNN_TABLE_OF(searcher)->nearest(searcher, q, k, max_distance, distances, rows);
}

/* Points to the rows within r, nearest first. They are the searcher's, and valid until its next call. */
static inline Py_ssize_t fastknn_within(fastknn_searcher *searcher, const double *q, double r, const double **distances,
                                        const Py_ssize_t **rows) {
    if (!searcher) return FASTKNN_BAD_ARGUMENT;
    return FASTKNN_TABLE_OF(searcher)->within(searcher, q, r, distances, rows);
}

static inline Py_ssize_t fastknn_count(fastknn_searcher *searcher, const double *q, double r) {
    if (!searcher) return FASTKNN_BAD_ARGUMENT;
    return FASTKNN_TABLE_OF(searcher)->count(searcher, q, r);
}

#endif
