# The compiled part of KDTree.
#
# Uses: python/searchable

import math


cdef class Queryable:
    cdef Searchable table

    def __init__(self, Searchable table not None):
        with cython.critical_section(self):
            self.table = table

    @cython.final
    cdef inline Searchable own_table(self):
        with cython.critical_section(self):
            table = self.table
        if table is None:
            raise TypeError(f"tree must come from fastknn.build, not from {type(self).__name__}.__new__")
        return table

    def query(self, Q, k=1, *, max_distance=math.inf, exclude=None, workers=None, progress=False):
        """The distances to each query's k nearest rows, and their numbers, ordered by (distance, row).

        Q of shape (..., d) gives two arrays of shape (..., k). Only rows within `max_distance` count, and none for
        which the n booleans of `exclude` are True. A neighbour that is missing is (inf, n).

        >>> KDTree([[0], [1], [5]]).query([[0.75]], k=3, max_distance=1)
        (array([[0.25, 0.75,  inf]]), array([[1, 0, 3]]))
        """
        return Searchable.nearest(self.own_table(), Q, k, max_distance, exclude, workers, progress)

    def query_radius(self, Q, r, *, sort=True, exclude=None, workers=None, progress=False):
        """The rows at distance <= r of each query; r is a scalar or one per query.

        They are ordered by (distance, row), unless `sort=False`, which is faster.

        >>> found = KDTree([[0], [1], [5]]).query_radius([[1], [9]], 1)
        >>> found[0], found.distances_of(0), found[1].size
        (array([1, 0]), array([0., 1.]), 0)
        """
        cdef str collector = "by_distance" if sort else "within"
        return Searchable.within(self.own_table(), Q, r, exclude, collector, workers, progress)

    def count_radius(self, Q, r, *, exclude=None, workers=None, progress=False):
        """How many rows are at distance <= r of each query, in shape `Q.shape[:-1]`.

        >>> KDTree([[0], [1], [5]]).count_radius([[1], [9]], 1)
        array([2, 0])
        """
        return Searchable.count(self.own_table(), Q, r, exclude, workers, progress)

    def add(self, X):
        """Append rows, and return their numbers: an array, or an int for one point of shape (d,).

        >>> KDTree([[0], [1]]).add([[5], [6]])
        array([2, 3])
        """
        cdef Searchable table = self.own_table()
        rows = Searchable.add_quickly(table, X)
        return table.add_slowly(X) if rows is None else rows


cpdef Searchable table_of(tree):
    """The table behind a tree."""
    if not isinstance(tree, Queryable):
        raise TypeError(f"tree must come from fastknn.build, not be {type(tree).__name__}")
    return (<Queryable>tree).own_table()
