"""Many files of one format as one table."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pkgutil import resolve_name
from typing import Protocol, TypeAlias

import pyarrow as pa

from ..._execution.dask import active_client
from ..._execution.threads import in_order
from ..._messages import Keyword, Message, ReadOption
from ..buffers import text_array
from .base import Column, Request, batch_rows
from .choices import Choice
from .formats import Format
from .hive import HiveColumns, WithConstants, without
from .kept import KeepingFileReader, is_worth_keeping
from .labelled_totals import is_total
from .options import ReadOptions
from .parts import SMALL_PART, Part, joined, small_runs
from .paths import WAITING_THREADS, find_files
from .reader import PartReader, Reader
from .repeats import refuse_combined, refuse_identical
from .storage import DataFile
from .stored_totals import MAX_REPORT_BYTES, watched
from .table import Hints, Table
from .typed import StoredFile

_Path: TypeAlias = str | os.PathLike[str]

_FEW_FILES = 64
_OPENED_FIRST = 8  # of more files than this, the small ones are not opened before their rows are read
_FIRST_ROWS = 20
_COST_OF_TEXT = 3  # of parsing a byte, against decoding one
_NO_COLUMNS = Request(uses={}, batch_rows=batch_rows(1))
_READERS: dict[Format, str] = {
    "Parquet": "parquet:ParquetFile",
    "CSV": "csv:CsvFile",
    "Feather": "feather:FeatherFile",
    "Stata": "stata:StataFile",
}
"""Each is imported only for its own files."""


class _File(Protocol):
    @property
    def names(self) -> list[str]: ...

    @property
    def ordinary(self) -> list[str]: ...

    def column(self, name: str) -> Column | None:
        """Describe a column, unless this file says nothing about it."""

    def first_rows(self, n: int) -> dict[str, list[str]]:
        """Return some columns of the first n rows, as text."""

    def first_labels(self) -> dict[str, list[str]] | None:
        """Return what the columns of text hold in two rows or more at the start; None if there are none."""

    def likely_rows(self) -> int | None:
        """Return the count of rows, or an estimate, if one can be had without reading them all."""

    def whole(self) -> Part:
        """Return the file as one part, without opening it."""

    def parts(self, request: Request) -> list[Part]:
        """Cut the file into parts, which know their rows if the format records them."""


class FileTable(Table):
    """The first file gives the names and kinds of the columns. Every other is held to them as it is read."""

    takes_read_options = True

    @staticmethod
    def accepts(data: object) -> bool:
        paths = data if isinstance(data, list | tuple) else [data]
        return all(isinstance(path, str | os.PathLike) for path in paths)

    def __init__(self, data: _Path | Sequence[_Path], hints: Hints) -> None:
        options = ReadOptions.of(hints.read_options)
        given = [data] if isinstance(data, str | os.PathLike) else data
        self._files, self._format = find_files(given, hints.storage_options)
        self._is_remote = any(file.remote for file in self._files)
        paths = [file.path for file in self._files]
        self._threads = hints.threads
        self._reader: Callable[..., _File] = resolve_name(f"{__package__}.{_READERS[self._format]}")
        if self._format == "CSV":
            self._reader = partial(self._reader, options=options, expected=frozenset(hints.expected))
        elif options != ReadOptions(totals=options.totals):
            problem = f" applies to CSV files only, but {paths[0]!r} is {self._format}."
            raise ValueError(Message(Keyword("read_options"), problem))
        self._keeps_totals = options.totals == "keep"
        refuse_identical(self._files, self._count_rows, WAITING_THREADS if self._is_remote else 1)
        self._indexed = self._format in ("Parquet", "Stata")
        refuse_combined(
            self._files,
            self._count_rows,
            lambda file: self._reader(file).first_rows(_FIRST_ROWS),
            self._indexed,
        )
        self.may_change = not all(file.is_settled for file in self._files) or active_client() is not None
        self._first: _File = self._reader(self._files[0])
        self._hive = HiveColumns(paths, stored=set(self._first.names))
        self._columns: dict[str, Column] = {}
        self.names = [*self._first.names, *self._hive.names]
        self.place = f" in {paths[0]!r}"

    @property
    def ordinary(self) -> list[str]:
        return self._first.ordinary + self._hive.varying

    def require(self, wanted: Collection[str]) -> None:
        try:
            super().require(wanted)
        except ValueError as error:
            if self._format == "CSV" and self._seems_to_lack_header(wanted):
                problem = f"{error} The file needs a header row. If it has one, set "
                advice = Message(ReadOption("sep"), " or ", ReadOption("skip_lines"), ".")
                raise ValueError(Message(problem, advice)) from None
            raise

    def _seems_to_lack_header(self, wanted: Collection[str]) -> bool:
        from .cells import looks_like_number

        names = self._first.names
        if set(wanted) & set(names):
            return False
        return len(names) == 1 or any(looks_like_number(text_array(names)).to_pylist())

    def column(self, name: str) -> Column:
        if name not in self._columns:
            found = self._hive.column(name) if name in self._hive.names else self._stored_column(name)
            self._columns[name] = found or Column(kind="number")
        return self._columns[name]

    def _stored_column(self, name: str) -> Column | None:
        """Describe a column from the first file that says something about it."""
        found = self._first.column(name)
        for stored in self._files[1:]:
            if found is not None:
                break
            file = self._reader(stored)
            if file.names.count(name) == 1:
                found = file.column(name)
        return found

    def select(self, request: Request) -> Reader:
        if request.fitting:
            stored = without(request, self._hive.names).uses
            labels = [name for name, use in stored.items() if use == "category"]
            is_spelt = self._format == "CSV"
            first = {name: replace(self.column(name), order=None, spelt=is_spelt) for name in labels}
            request = replace(request, first=first)
        seeks_totals = request.fitting and not self._keeps_totals
        if seeks_totals:
            self._hive.refuse_totals(request.choices)
            request = replace(
                request,
                labels="likely",
                table_bytes=sum(file.size for file in self._files),
                only_totals=self._only_totals(request.choices),
                outer_files=(self._files[0].path, self._files[-1].path),
            )
        keys = {
            name: self._hive.values(name, use)
            for name, use in request.uses.items()
            if name in self._hive.names
        }
        parts: list[Part] = []
        bare: list[tuple[Part, DataFile]] = []
        for position, (of_file, planned) in enumerate(self._parts_by_file(without(request, keys))):
            bare.extend((part, self._files[position]) for part in planned)
            if seeks_totals and self._format != "CSV":
                of_file = self._watched(of_file, position)
            if keys:
                # A mere slice would be pickled with the values of all the files.
                constants = {
                    name: pa.concat_arrays([values[position : position + 1]]) for name, values in keys.items()
                }
                of_file = [WithConstants(part, constants) for part in of_file]
            parts.extend(of_file)
        reader = self._reader_of(parts, bare, request)
        if reader.n_rows is None:
            reader.likely_rows = self._likely_rows()
        return reader

    def _only_totals(self, choices: Mapping[str, Choice]) -> frozenset[str]:
        files = chain([self._first], map(self._reader, self._files[1:]))
        first = next((labels for file in files if (labels := file.first_labels()) is not None), {})
        return frozenset(
            name
            for name, labels in first.items()
            if all(map(is_total, labels)) and choices.get(name, Choice()).admits(labels[0])
        )

    def _reader_of(self, parts: list[Part], bare: list[tuple[Part, DataFile]], request: Request) -> Reader:
        runs = small_runs(parts, cost=_COST_OF_TEXT if self._format == "CSV" else 1)
        if self._is_remote:
            from .ahead import Need, RemoteReader

            needs = [Need.of(part, file, in_order=self._format in ("CSV", "Stata")) for part, file in bare]
            return RemoteReader(runs, needs, request, self._indexed)
        if active_client() is None and is_worth_keeping(parts, self._files):
            return KeepingFileReader(list(map(joined, runs)), self._files, request, self._indexed)
        return PartReader(list(map(joined, runs)), request, portable=True, indexed=self._indexed)

    def _likely_rows(self) -> int | None:
        """Take every file to have as many rows for each byte as the first."""
        rows = self._first.likely_rows()
        return rows * sum(file.size for file in self._files) // self._files[0].size if rows else None

    def _count_rows(self, file: DataFile) -> int:
        return self._reader(file).whole().counted(_NO_COLUMNS, self._threads).n_rows or 0

    def _watched(self, parts: list[Part], position: int) -> list[Part]:
        """Watch closely every large file, the first, and the last of a few."""
        stored = self._files[position]
        is_last_of_few = position + 1 == len(self._files) <= _FEW_FILES
        is_minor = stored.size <= MAX_REPORT_BYTES and position > 0 and not is_last_of_few
        is_known = position == 0 and stored.size <= MAX_REPORT_BYTES
        file = self._first if is_known else self._reader(stored)
        return watched(parts, file, position == 0, is_minor) if isinstance(file, StoredFile) else parts

    def _parts_by_file(self, request: Request) -> Iterator[tuple[list[Part], list[Part]]]:
        """Yield the parts of each file, and for each a part that tells which bytes to fetch first."""
        least = SMALL_PART if len(self._files) > _OPENED_FIRST else 0

        def is_opened(file: DataFile) -> bool:
            return file.size >= least or (file.remote is not None and not file.remote.is_small)

        to_open = list(filter(is_opened, self._files))
        threads = WAITING_THREADS if self._is_remote else self._threads
        readers = (self._first if file is self._files[0] else self._reader(file) for file in to_open)
        opened = iter(list(in_order(lambda reader: reader.parts(request), readers, threads)))
        for file in self._files:
            parts = next(opened) if is_opened(file) else []
            if file.size >= least:
                yield parts, parts
            else:
                whole = [self._reader(file).whole()]
                yield whole, parts[:1] or whole
