"""The index behind a tree. The rest of the package uses what is named here, and nothing else of it."""

from typing import TYPE_CHECKING

from .._kernels import engine
from .arguments import make_table, read_arguments
from .once import NeedsIndex, Stream
from .parts import rows_of_runs
from .radius import count_by_radius, find_pairs
from .sphere import SPHERES
from .table import Table, present_in

__all__ = [
    "OWN_ROWS",
    "SPHERES",
    "NeedsIndex",
    "Stream",
    "Table",
    "count_by_radius",
    "find_pairs",
    "make_table",
    "present_in",
    "read_arguments",
    "rows_of_runs",
    "table_of",
]

OWN_ROWS = engine.OWN_ROWS

if TYPE_CHECKING:

    def table_of(tree: object) -> Table: ...

else:
    table_of = engine.table_of
