"""The arguments of a search that are not ready for the engine: converted, or refused with their cause."""

from typing import Any, NoReturn

from .._inputs.arrays import masks_as_nan
from .._inputs.containers import in_memory
from .._inputs.options import as_bounds, as_hidden, as_integer, as_workers
from .._inputs.points import Schema, as_queries, require_same_schema
from .._kernels import engine
from .._results import Array, Floats, Neighborhoods
from .._runtime.limits import require_memory
from .metric import Metric


class Reader(engine.Searchable):
    """Its base class has `nearest`, `within`, `count`, `job` and `run`, which take queries as users give them."""

    metric: Metric
    schema: Schema
    result_type = Neighborhoods

    def require_schema(self, Q: Any) -> Schema:
        """Q's schema, which must agree with the table's."""
        schema = require_same_schema(Q, self.schema)
        if schema.columns is None or schema.columns != self.schema.columns:
            self.metric.require_schema(schema, "Q")
        return schema

    def read_queries(self, Q: Any) -> tuple[Array, tuple[int, ...]]:
        """Checked (m, d) queries, and the shape that the m had."""
        Q = in_memory(Q)
        columns = self.require_schema(Q).columns
        queries, shape = as_queries(masks_as_nan(Q) if self.metric.skips_missing else Q, self.d)
        self.metric.require_points(queries, "Q", columns if len(columns or ()) == self.d else None)
        return queries, shape

    def read_k(self, k: Any) -> int:
        return as_integer(k, "k")

    def read_bounds(self, values: Any, shape: tuple[int, ...], name: str) -> Floats:
        return as_bounds(values, shape or (1,), name)

    read_hidden = staticmethod(as_hidden)
    read_workers = staticmethod(as_workers)

    def require_room(self, neighbours: int) -> None:
        require_memory(16 * neighbours, "the result")

    def refuse_queries(self, queries: Array) -> NoReturn:
        self._refuse(queries.reshape(-1, self.d), "Q", None)

    def _refuse(self, points: Array, name: str, columns: list[str] | None) -> NoReturn:
        try:
            self.metric.require_points(points, name, columns)
        except ValueError as error:
            raise error from None
        raise ValueError(f"{name} changed while it was being read")
