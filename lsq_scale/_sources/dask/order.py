"""Making sure that arguments give their rows in one order.

The order of rows after a shuffle is no property of a Dask frame. It follows from the plan that the optimiser
makes for the columns in use and, on disk, from the timing of the tasks. Only a shared shuffle has one order.
"""

from collections.abc import Mapping
from typing import Any

from dask.base import compute
from dask.highlevelgraph import HighLevelGraph

from ..._backends import is_instance
from .chunks import Chunked, chunked, is_frame


def in_one_order(given: Mapping[str, Any]) -> tuple[HighLevelGraph, list[Chunked]]:
    """Return one graph for all the arguments, in which what they share is computed once, and their bands."""
    graph, found = chunked(given, optimize=True)
    if len({each.shuffles for each in found if is_frame(given[each.what])}) > 1:
        # To move fewer columns, Dask's optimiser may make two shuffles of one.
        graph, found = chunked(given, optimize=False)
    first, *others = found
    for other in others:
        _require_same_order(first, other)
    return graph, found


def _require_same_order(first: Chunked, other: Chunked) -> None:
    if not _in_same_order(first, other):
        raise ValueError(
            f"{first.what} and {other.what} do not come from the same shuffle (a merge, sort, groupby or "
            "the like), and Dask may order the rows differently for each, so they cannot be matched. "
            "Pass columns of one Dask frame as they are, without .values, or .persist() that frame first."
        )


def _in_same_order(a: Chunked, b: Chunked) -> bool:
    if a.shuffles == b.shuffles:
        return True
    if not all(is_instance(each.empty, "pandas", "DataFrame", "Series") for each in (a, b)):
        return False
    # Where the order is the same at each read, as for two aggregates by one key, the indexes show the rest.
    ours, theirs = ({step for step in each.shuffles if step.kind != "tree"} for each in (a, b))
    return ours == theirs or bool(ours and theirs and all(step.kind == "fixed" for step in ours | theirs))


def require_known_order(rows: Chunked) -> None:
    """Refuse to give an array for the rows of a frame, if the frame would be computed in another order."""
    if rows.shuffles and is_instance(rows.empty, "pandas", "DataFrame", "Series"):
        raise ValueError(
            f"{rows.what} comes from a shuffle (a merge, sort, groupby or the like), after which Dask may "
            "order the rows differently each time, so an array of results could not be matched with them. "
            "Call .persist() on the frame first, or use frame.map_partitions(fit.predict)."
        )


def computed_in_order(name: str, table: Any, lazy: Mapping[str, Any]) -> dict[str, Any]:
    """Compute arguments together, whose rows are those of a table that is not in Dask."""
    empty = table.iloc[:0] if is_instance(table, "pandas", "DataFrame") else ()
    rows = Chunked(what=name, bands=[], lengths=None, empty=empty)
    for other in chunked(lazy, optimize=True)[1]:
        _require_same_order(rows, other)
    return dict(zip(lazy, compute(*lazy.values()), strict=True))
