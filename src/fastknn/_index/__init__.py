"""The index behind a tree. Predictions and adapters use what is named here, and nothing else of it."""

from .radius import in_query_order
from .table import Table, make_table

__all__ = ["Table", "in_query_order", "make_table"]
