"""Tables: named columns of any type, in memory, in Dask or in files."""

from pkgutil import resolve_name

from ..._messages import Keyword, Message
from .table import Hints, Table

KINDS = [
    f"{__name__}.files:FileTable",
    f"{__name__}.dask:DaskTable",
    f"{__name__}.memory:MemoryTable",
]
"""The subclasses of `Table`. Each is imported only when those before it have declined the data."""


def open_table(data: object, hints: Hints) -> Table:
    """Open whatever a formula can be given."""
    for name in KINDS:
        kind: type[Table] = resolve_name(name)
        if not kind.accepts(data):
            continue
        if hints.read_options and not kind.takes_read_options:
            raise ValueError(
                Message(
                    Keyword("read_options"),
                    f" applies to CSV files only, but the data is a {type(data).__name__}.",
                )
            )
        return kind(data, hints)
    advice = " Call collect() on it, or pass its files." if hasattr(data, "collect") else ""
    raise TypeError(
        "A formula needs a pandas, Polars, Arrow or Dask table, a dict of columns, a path or a list "
        f"of paths, not {type(data).__name__}.{advice}"
    )
