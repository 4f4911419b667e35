"""The queries of Polars and DuckDB. Each read runs the query again, for the columns in use alone."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...._backends import is_instance
from ..base import Column
from ..memory import MemoryTable
from ..table import Hints
from .errors import without_leaks
from .order import Order
from .table import Frames, StreamedTable, template_of

if TYPE_CHECKING:
    import duckdb
    import polars as pl

_QUOTED = re.compile(r'"[^"\n]*"')
_POLARS_UNORDERED = re.compile(
    r"(?<!ASOF) JOIN\b|maintain_order: false|\b(AGGREGATE|UNIQUE)\b(?!.*maintain_order: true)"
    r"|\.(unique|value_counts|mode)\("
)
_POLARS_BRANCH = re.compile(r"UNION|HCONCAT|JOIN|MERGE")
_POLARS_RIGHT_PLAN = re.compile(r"^( *)RIGHT PLAN.*\n(\1 .*\n)*", re.M)
_POLARS_LOOKUPS = {(how, "left") for how in ("Inner", "Left", "Semi", "Anti")}
"""The joins that follow their left input, in whichever order the right one comes."""
_POLARS_RANDOM = re.compile(r"PYTHON|udf|(?i:random)|\.(sample|shuffle|top_k|bottom_k)")
_POLARS_IN_ORDER = re.compile(
    r"\s*($|\[|.*maintain_order: true|(\w+ SCAN|DF|PROJECT|ESTIMATED ROWS|SELECT|WITH_COLUMNS|FILTER|FROM"
    r"|SLICE|ROW[ _]INDEX|UNNEST|EXPLODE|CACHE|HCONCAT|ASOF JOIN|(LEFT |RIGHT )?PLAN|END)\b)"
)
"""The start of a line of a plan that is known to keep the order."""

_DUCKDB_SORTS = {"ORDER_BY", "TOP_N"}
_DUCKDB_IN_ORDER = {"PROJECTION", "FILTER", "UNNEST", "UNION", "LIMIT", "STREAMING_LIMIT", "STREAMING_WINDOW"}
_DUCKDB_DOUBTFUL = re.compile(r"(random|uuid\w*|nextval)\(|Sample Method")


def _require_release(library: str, installed: str, least: tuple[int, int], collect: str) -> None:
    if tuple(map(int, installed.split(".")[:2])) < least:
        raise TypeError(
            f"Streaming a query needs {library} {least[0]}.{least[1]} or later, and this is {installed}. "
            f"Upgrade it, or pass the query's .{collect}."
        )


class PolarsQuery(StreamedTable):
    @staticmethod
    def accepts(data: object) -> bool:
        return is_instance(data, "polars", "LazyFrame")

    def __init__(self, data: pl.LazyFrame, hints: Hints) -> None:
        import polars as pl

        # Before 1.37, a query that fails midway just ends, and so would give fewer rows.
        _require_release("Polars", pl.__version__, (1, 37), "collect()")
        super().__init__(MemoryTable(pl.DataFrame(schema=without_leaks(data.collect_schema)), hints))
        self._query = data

    def frames(self, names: Sequence[str], rows: int) -> Frames:
        import polars as pl

        # By position, since Polars takes names such as "*" and "^a.*$" for patterns.
        chosen = self._query.select(pl.nth(list(map(self.names.index, names))))
        yield from chosen.collect_batches(chunk_size=rows, lazy=True)

    def order(self) -> Order:
        """The plan is printed from its last step to its first. A sort undoes the disorder of earlier ones."""
        plan = _QUOTED.sub("", self._query.explain(optimized=False))
        joins = _joins_of(self._query) if " JOIN" in plan else set()
        if joins and all(kept != "none" for _, kept in joins):
            plan = plan.replace(" JOIN", "_JOIN")  # an unknown step, since a row may have several matches
            if joins <= _POLARS_LOOKUPS:
                plan = _POLARS_RIGHT_PLAN.sub("", plan)
        later, _, earlier = plan.partition("SORT BY ")
        if _POLARS_UNORDERED.search(plan if _POLARS_BRANCH.search(later) else later):
            return Order.ANY
        if _POLARS_UNORDERED.search(earlier) or _POLARS_RANDOM.search(plan):
            return Order.DOUBTFUL
        return Order.FIXED if all(map(_POLARS_IN_ORDER.match, plan.splitlines())) else Order.DOUBTFUL


def _joins_of(query: pl.LazyFrame) -> set[tuple[str, str]]:
    """Return the kind and the ``maintain_order`` of each join, which the printed plan leaves out.

    This is the view of a plan that Polars gives to other engines. If it has another form, no join is known.
    """
    joins = set()
    try:
        plan: Any = query._ldf.visit()
        nodes = [plan.get_node()]
        for node in nodes:
            plan.set_node(node)
            inputs = plan.get_inputs()
            nodes.extend(inputs)
            step = plan.view_current_node() if len(inputs) == 2 else None
            if step is not None and type(step).__name__ == "Join" and step.options[0][0] != "AsOf":
                kept = step.options[5]
                is_ordered = kept in ("left", "right", "left_right", "right_left")
                joins.add((str(step.options[0]), kept if is_ordered else "none"))
    except (AttributeError, IndexError, TypeError, NotImplementedError):
        return set()
    return joins


class DuckDBQuery(StreamedTable):
    @staticmethod
    def accepts(data: object) -> bool:
        return is_instance(data, "duckdb", "DuckDBPyRelation")

    def __init__(self, data: duckdb.DuckDBPyRelation, hints: Hints) -> None:
        import duckdb

        # Before 2.0, a result just ends when its connection runs another query, and so would give fewer rows.
        _require_release("DuckDB", duckdb.__version__, (2, 0), "df()")
        empty = without_leaks(lambda: data.limit(0).to_arrow_table())
        super().__init__(template_of(empty.rename_columns(data.columns).schema))
        self._query = data

    def first_column(self, name: str) -> Column:
        column = super().first_column(name)
        declared = self._query.types[self.names.index(name)]
        if declared.id != "enum":
            return column
        levels: Any = dict(declared.children)["values"]
        return replace(column, order=tuple(levels))

    def frames(self, names: Sequence[str], rows: int) -> Frames:
        # By position, so that no name enters SQL, which would also take "a" and "A" for one column.
        chosen = self._query.project(", ".join(f"#{self.names.index(name) + 1}" for name in names))
        with chosen.to_arrow_reader(rows) as reader:
            for batch in reader:
                yield batch.rename_columns(list(names))

    def order(self) -> Order:
        setting = self._query.limit(0).aggregate("current_setting('preserve_insertion_order'), count(*)")
        scans = Order.FIXED if setting.fetchall()[0][0] else Order.ANY
        plan = self._query.explain(format="json")
        try:
            return max(_order_of_step(step, scans) for step in json.loads(plan))
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                "This call goes by the order of the rows, and the plan that would show it has an unknown "
                "form in this release of DuckDB. Pass the query's .df()."
            ) from error


def _order_of_step(step: Mapping[str, Any], scans: Order) -> Order:
    """Return the order after a step of DuckDB's plan. One that is not known to keep it may give any."""
    name = step["name"].strip()
    details = step.get("extra_info", {})
    inputs = step["children"]
    own = Order.DOUBTFUL if _DUCKDB_DOUBTFUL.search(json.dumps(details)) else Order.FIXED
    if name in _DUCKDB_SORTS:
        return Order.DOUBTFUL
    if not inputs:
        return Order.ANY if "CTE" in name else max(own, scans)
    if name == "CTE":
        return _order_of_step(inputs[-1], scans)
    if "SAMPLE" in name or details.get("Join Type") == "MARK":  # the second is IN with a long list
        return max(Order.DOUBTFUL, _order_of_step(inputs[0], scans))
    if name in _DUCKDB_IN_ORDER:
        return max(own, *(_order_of_step(each, scans) for each in inputs))
    return Order.ANY
