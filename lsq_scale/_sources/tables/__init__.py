"""Tables: named columns of any type, in memory, in Dask or in files."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from ..._backends import is_instance
from .base import Table


def open_table(
    data: Any, read_options: Mapping[str, Any] | None, expected: Collection[str], threads: int
) -> Table:
    """Open whatever a formula can be given. The ``expected`` names tell a CSV's header from its title."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple) and all(isinstance(path, str | os.PathLike) for path in paths):
        from .files import FileTable

        return FileTable(paths, read_options, expected, threads)
    if read_options:
        raise ValueError(f"read_options applies to CSV files only, but the data is a {type(data).__name__}.")
    if is_instance(data, "dask.dataframe", "DataFrame"):
        from .dask import DaskTable

        return DaskTable(data)
    from .memory import MemoryTable

    return MemoryTable(data)
