"""Arrow's datasets and scanners, and any stream of its C interface."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...._backends import is_instance
from ...._execution.threads import in_order
from ..table import Hints
from .resuming import Resumed
from .table import Frames, StreamedTable, template_of

if TYPE_CHECKING:
    import pyarrow.dataset as ds

_MAX_GROUP_VALUES = 2**23
"""In the row groups that the threads read whole. A file with a larger one is read in batches, by one."""


class ArrowDataset(StreamedTable):
    """A scan with threads reads far ahead of its consumer. So the scans have none, and run on ours."""

    @staticmethod
    def accepts(data: object) -> bool:
        return is_instance(data, "pyarrow.dataset", "Dataset")

    def __init__(self, data: ds.Dataset, hints: Hints) -> None:
        super().__init__(template_of(data.schema))
        self._dataset = data
        self._threads = hints.threads

    def frames(self, names: Sequence[str], rows: int) -> Frames:
        import pyarrow.dataset as ds

        options = {
            "columns": list(names),
            "batch_size": rows,
            "batch_readahead": 1,
            "fragment_readahead": 1,
            "use_threads": False,
            "cache_metadata": False,
        }
        parquet = isinstance(getattr(self._dataset, "format", None), ds.ParquetFileFormat)
        files = None
        if parquet:
            with suppress(ValueError):  # a dataset with a filter does not give its files
                files = self._dataset.get_fragments()
        if files is None:
            yield from self._dataset.to_batches(**options)
            return
        options["schema"] = self._dataset.schema
        groups = (group for file in files for group in file.split_by_row_group())
        for batches in in_order(partial(_batches_of, options), groups, self._threads):
            yield from batches


def _batches_of(options: dict[str, Any], group: ds.ParquetFileFragment) -> Any:
    """Read a row group now, or leave it to be read batch by batch if it is large."""
    small = group.row_groups[0].num_rows * len(options["columns"]) <= _MAX_GROUP_VALUES
    batches = group.to_batches(**options)
    return list(batches) if small else batches


class ArrowScanner(StreamedTable):
    """Its columns and its reading ahead were fixed when it was made.

    One that was made from batches gives them once, and only a scan would show that. So none is read twice.
    """

    rereadable = False
    may_change = False

    @staticmethod
    def accepts(data: object) -> bool:
        return is_instance(data, "pyarrow.dataset", "Scanner")

    @staticmethod
    def is_read_once(data: object) -> bool:
        return True

    def __init__(self, data: ds.Scanner, hints: Hints) -> None:
        super().__init__(template_of(data.projected_schema))
        self._scanner = data

    def frames(self, names: Sequence[str], rows: int) -> Frames:
        try:
            yield from self._scanner.to_batches()
        except pa.ArrowInvalid as error:
            if "OneShotFragment" not in str(error):
                raise
            raise ValueError(
                "This scanner was made from batches, so it can be read only once, and has been. Make it "
                "again."
            ) from None


class ArrowStream(StreamedTable):
    rereadable = False
    may_change = False
    borrowed = True

    @staticmethod
    def accepts(data: object) -> bool:
        return hasattr(data, "__arrow_c_stream__") and not hasattr(type(data), "dtype")  # as a series has

    @staticmethod
    def is_read_once(data: object) -> bool:
        return True

    def __init__(self, data: pa.RecordBatchReader, hints: Hints) -> None:
        self._resumed = Resumed.of(data)
        if not isinstance(data, pa.RecordBatchReader):
            try:
                data = pa.RecordBatchReader.from_stream(data)
            except pa.ArrowInvalid as error:
                raise TypeError(
                    f"A formula needs a table, and this {type(data).__name__} gives none: {error}"
                ) from None
        self._reader = data
        super().__init__(template_of(self._reader.schema))

    def frames(self, names: Sequence[str], rows: int) -> Frames:
        return self._resumed.frames(self._reader)

    def place_of(self, number: int) -> str:
        return f" in batch {number:,}"
