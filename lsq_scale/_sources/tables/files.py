"""Many Parquet or CSV files as one table, with the columns that their Hive folders give."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from ..._execution.threads import in_order
from .base import Batch, Column, Part, PartedTable, Request
from .cells import Cells, guess_column, looks_like_number
from .options import ReadOptions
from .paths import find_files, partition_keys

_FOLDERS = ReadOptions(decimal=".", na_values=())


class _File(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def ordinary(self) -> list[str]: ...
    def column(self, name: str) -> Column | None: ...
    def parts(self, request: Request) -> list[Part]: ...


class FileTable(PartedTable):
    """The first file gives the names and kinds of the columns. Every other is held to them as it is read."""

    portable = True

    def __init__(
        self,
        given: Sequence[str | os.PathLike[str]],
        read_options: Mapping[str, Any] | None,
        expected: Collection[str],
        threads: int,
    ) -> None:
        options = ReadOptions.of(read_options)
        self._paths, self._format = find_files(given)
        self._open: Callable[[str], _File]
        if self._format == "CSV":
            from .csv import CsvFile

            self._open = partial(CsvFile, options=options, expected=frozenset(expected))
        elif options != ReadOptions():
            raise ValueError(f"read_options applies to CSV files only, but {self._paths[0]!r} is Parquet.")
        else:
            from .parquet import ParquetFile

            self._open = ParquetFile
        self._first, self._threads = self._open(self._paths[0]), threads
        self._columns: dict[str, Column] = {}
        self._keys: dict[str, list[str | None]] = {}
        for i, path in enumerate(self._paths):
            for key, value in partition_keys(path).items():
                if key not in self._first.names:
                    self._keys.setdefault(key, [None] * len(self._paths))[i] = value
        self.names, self.place = [*self._first.names, *self._keys], f" in {self._first.path!r}"

    @property
    def ordinary(self) -> list[str]:
        return self._first.ordinary + [key for key, values in self._keys.items() if len(set(values)) > 1]

    def require(self, wanted: Collection[str]) -> None:
        try:
            super().require(wanted)
        except ValueError as error:
            names = self._first.names
            doubtful = len(names) == 1 or any(looks_like_number(pa.array(names, pa.string())).to_pylist())
            if self._format == "Parquet" or set(wanted) & set(names) or not doubtful:
                raise
            raise ValueError(
                f"{error} The file needs a header row. If it has one, set the read option sep."
            ) from None

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._describe(name)
        return self._columns[name]

    def _describe(self, name: str) -> Column:
        if name in self._keys:
            found = guess_column(pa.array(self._keys[name], pa.string()), _FOLDERS)
        else:
            found = self._first.column(name)
            others = map(self._open, self._paths[1:])
            while found is None and (file := next(others, None)) is not None:
                found = file.column(name) if file.names.count(name) == 1 else None
        return found or Column("number")

    def select(self, request: Request) -> None:
        keyed = {name: self._key_values(name, request) for name in request.uses if name in self._keys}
        stored = _without(request, keyed)
        found = in_order(lambda path: self._open(path).parts(stored), self._paths, self._threads)
        self.request = request
        self.parts = [
            _Keyed(part, {name: values.take([i]) for name, values in keyed.items()}) if keyed else part
            for i, parts in enumerate(found)
            for part in parts
        ]
        lengths = [part.n_rows for part in self.parts]
        self.n_rows = None if None in lengths else sum(n or 0 for n in lengths)

    def _key_values(self, name: str, request: Request) -> Any:
        """Return a Hive column's value for each file."""
        values = self._keys[name]
        if None in values:
            raise ValueError(
                f"{self._paths[values.index(None)]!r} lies in no folder {name}=…, as the other files do."
            )
        text = pa.array(values, pa.string())
        cells = Cells(name, text, _FOLDERS, lambda row: f"in the folder of {self._paths[row]!r}")
        read = cells.read(text, request.uses[name])
        return read.dictionary_decode() if pa.types.is_dictionary(read.type) else read


def _without(request: Request, names: Collection[str]) -> Request:
    return replace(request, uses={name: use for name, use in request.uses.items() if name not in names})


class _Keyed(Part):
    """A part, with columns that have one value throughout."""

    def __init__(self, part: Part, values: Mapping[str, Any]) -> None:
        self._part, self._values = part, values
        self.n_rows, self.size, self.columnar = part.n_rows, part.size, part.columnar

    def counted(self, lengths: tuple[int, ...]) -> Part:
        return _Keyed(self._part.counted(lengths), self._values)

    def chunks(self, request: Request) -> Iterator[Callable[[], Batch]]:
        chunks = self._part.chunks(_without(request, self._values))
        return (partial(self._finish, request, chunk) for chunk in chunks)

    def _finish(self, request: Request, chunk: Callable[[], Batch]) -> Batch:
        batch = chunk()
        columns, zeros = dict(batch.columns), pa.array(np.zeros(batch.n, dtype=np.int32))
        for name, value in self._values.items():
            if request.uses.get(name) in ("text", "category"):
                columns[name] = pa.DictionaryArray.from_arrays(zeros, value)
            elif name in request.uses:
                columns[name] = value.take(zeros)
        return replace(batch, columns=columns)
