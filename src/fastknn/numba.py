"""Import this module, and a tree can be passed to `@njit` functions and searched one point at a time."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    box,
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    overload_attribute,
    overload_method,
    register_jitable,
    register_model,
    typeof_impl,
    unbox,
)

from ._kernels import engine
from ._results import Floats, Indices
from ._tree import KDTree

__all__ = ["Neighbours"]

# In compiled code a tree is an array of these words. Addresses that are read at run time let `cache=True` work.
_SEARCHER, _BORROW, _CLOSE, _NEAREST, _WITHIN, _COUNT, _N, _D, _TREE = range(9)
_WORDS = types.Array(types.intp, 1, "C")
_NO_MEMORY = -2


class Neighbours(NamedTuple):
    """The result of `query_radius` for one point, nearest first."""

    indices: Indices
    distances: Floats


class _Words(np.ndarray):
    owners: tuple[Any, ...]


def _words_of(tree: KDTree) -> _Words:
    searcher = engine.OwnedSearcher(tree)
    words = np.array([*searcher.words, searcher.n, tree.d, id(tree)], np.intp).view(_Words)
    words.owners = searcher, tree
    return words


class _TreeType(types.Type):
    def __init__(self) -> None:
        super().__init__("fastknn.KDTree")


_TREE_TYPE = _TreeType()


@typeof_impl.register(KDTree)
def _type_of_tree(tree: KDTree, context: Any) -> _TreeType:
    return _TREE_TYPE


@register_model(_TreeType)
class _TreeModel(models.StructModel):
    def __init__(self, manager: Any, tree_type: _TreeType) -> None:
        super().__init__(manager, tree_type, [("words", _WORDS)])


make_attribute_wrapper(_TreeType, "words", "words")


@unbox(_TreeType)
def _unbox_tree(tree_type: _TreeType, tree: Any, c: Any) -> NativeValue:
    native = cgutils.create_struct_proxy(tree_type)(c.context, c.builder)
    function = c.pyapi.unserialize(c.pyapi.serialize_object(_words_of))
    words = c.pyapi.call_function_objargs(function, [tree])
    with cgutils.if_likely(c.builder, cgutils.is_not_null(c.builder, words)):
        native.words = c.unbox(_WORDS, words).value
    c.pyapi.decref(words)
    c.pyapi.decref(function)
    return NativeValue(cgutils.pack_struct(c.builder, [native.words]), cgutils.is_null(c.builder, words))


@box(_TreeType)
def _box_tree(tree_type: _TreeType, value: Any, c: Any) -> Any:
    words = c.context.make_array(_WORDS)(c.context, c.builder, c.builder.extract_value(value, 0))
    tree = c.builder.inttoptr(c.builder.load(cgutils.gep(c.builder, words.data, _TREE)), c.pyapi.pyobj)
    c.pyapi.incref(tree)
    c.context.nrt.decref(c.builder, tree_type, value)
    return tree


@intrinsic
def _call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns a word. Its arguments are words, doubles, and arrays, which go as pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        function = ir.FunctionType(cgutils.intp_t, [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), passed)

    return types.intp(types.intp, arguments), generate


@intrinsic
def _pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.intp), generate


@register_jitable
def _as_point(words: Any, q: Any) -> Any:
    given = np.asarray(q)
    if given.ndim != 1 or given.size != words[_D]:
        raise ValueError("q must be one point, with as many values as the tree has columns")
    return np.ascontiguousarray(np.asarray(given, np.float64))


@register_jitable
def _borrow(words: Any) -> int:
    """Each call has a searcher of its own, so the threads of a `prange` share nothing."""
    searcher = _call(words[_BORROW], (words[_SEARCHER],))
    if not searcher:
        raise MemoryError("could not allocate a searcher")
    return searcher


@register_jitable
def _finish(words: Any, searcher: int, found: int) -> None:
    _call(words[_CLOSE], (searcher,))
    if found == _NO_MEMORY:
        raise MemoryError("the search ran out of memory")
    if found < 0:
        raise ValueError("q must be a finite point of the tree's metric, and a distance must be >= 0")


# Numba compares each of these signatures with that of its implementation, annotations included, so they have none.
# mypy: allow-untyped-defs
@overload_method(_TreeType, "query")
def _query(tree, q, k=1, max_distance=np.inf):
    def query(tree, q, k=1, max_distance=np.inf):
        point, count = _as_point(tree.words, q), np.intp(k | 0)  # only an integer has bits
        if count < 1:
            raise ValueError("k must be at least 1")
        distances, rows = np.empty(count), np.empty(count, np.intp)
        searcher = _borrow(tree.words)
        found = _call(tree.words[_NEAREST], (searcher, point, count, np.float64(max_distance), distances, rows))
        _finish(tree.words, searcher, found)
        return distances, rows

    return query


@overload_method(_TreeType, "query_radius")
def _query_radius(tree, q, r):
    def query_radius(tree, q, r):
        point, addresses = _as_point(tree.words, q), np.empty(2, np.intp)
        searcher = _borrow(tree.words)
        found = _call(tree.words[_WITHIN], (searcher, point, np.float64(r), addresses[:1], addresses[1:]))
        distances = carray(_pointer(addresses[0]), max(found, 0), np.float64).copy()
        rows = carray(_pointer(addresses[1]), max(found, 0), np.intp).copy()
        _finish(tree.words, searcher, found)
        return Neighbours(rows, distances)

    return query_radius


@overload_method(_TreeType, "count_radius")
def _count_radius(tree, q, r):
    def count_radius(tree, q, r):
        point = _as_point(tree.words, q)
        searcher = _borrow(tree.words)
        found = _call(tree.words[_COUNT], (searcher, point, np.float64(r)))
        _finish(tree.words, searcher, found)
        return found

    return count_radius


@overload_attribute(_TreeType, "n")
def _n(tree):
    return lambda tree: tree.words[_N]


@overload_attribute(_TreeType, "d")
def _d(tree):
    return lambda tree: tree.words[_D]


@overload(len)
def _len(tree):
    return (lambda tree: tree.n) if isinstance(tree, _TreeType) else None
