"""The index behind a tree. The rest of the package uses what is named here, and nothing else of it."""

from typing import TYPE_CHECKING

from .._kernels import engine
from .arguments import make_table, read_arguments
from .once import NeedsIndex, Stream
from .radius import find_pairs, in_query_order
from .sphere import SPHERES
from .table import State, Table

__all__ = [
    "OWN_ROWS",
    "SPHERES",
    "NeedsIndex",
    "State",
    "Stream",
    "Table",
    "find_pairs",
    "in_query_order",
    "make_table",
    "read_arguments",
    "table_of",
]

OWN_ROWS = engine.OWN_ROWS

if TYPE_CHECKING:

    def table_of(tree: object) -> Table: ...

else:
    table_of = engine.table_of
