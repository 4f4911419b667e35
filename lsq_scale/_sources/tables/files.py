"""Many Parquet or CSV files as one table."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Protocol, TypeAlias

import pyarrow as pa

from ..._execution.threads import in_order
from ..._messages import Keyword, Message, ReadOption
from .base import Column, Request
from .buffers import text_array
from .hive import HiveColumns, WithConstants, without
from .options import ReadOptions
from .parts import SMALL_PART, Part, with_small_joined
from .paths import file_size, find_files
from .reader import PartReader, Reader
from .table import Hints, Table

_Path: TypeAlias = str | os.PathLike[str]

_FEW_FILES = 64  # of more than so many, the small ones are not opened before their rows are read


class _File(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def names(self) -> list[str]: ...

    @property
    def ordinary(self) -> list[str]: ...

    def column(self, name: str) -> Column | None:
        """Describe a column, unless this file says nothing about it."""

    def whole(self, size: int) -> Part:
        """Return the file, of so many bytes, as one part, without opening it."""

    def parts(self, request: Request, size: int) -> list[Part]:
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
        self._paths, self._format = find_files([data] if isinstance(data, str | os.PathLike) else data)
        self._threads = hints.threads
        self._file: Callable[[str], _File]
        if self._format == "CSV":
            from .csv import CsvFile

            self._file = partial(CsvFile, options=options, expected=frozenset(hints.expected))
        elif options != ReadOptions():
            raise ValueError(
                Message(
                    Keyword("read_options"), f" applies to CSV files only, but {self._paths[0]!r} is Parquet."
                )
            )
        else:
            from .parquet import ParquetFile

            self._file = ParquetFile
        self._first = self._file(self._paths[0])
        self._hive = HiveColumns(self._paths, stored=set(self._first.names))
        self._columns: dict[str, Column] = {}
        self.names = [*self._first.names, *self._hive.names]
        self.place = f" in {self._first.path!r}"

    @property
    def ordinary(self) -> list[str]:
        return self._first.ordinary + self._hive.varying

    def require(self, wanted: Collection[str]) -> None:
        try:
            super().require(wanted)
        except ValueError as error:
            if self._format == "CSV" and self._seems_to_lack_header(wanted):
                raise ValueError(
                    Message(
                        f"{error} The file needs a header row. If it has one, set ", ReadOption("sep"), "."
                    )
                ) from None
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
        for path in self._paths[1:]:
            if found is not None:
                break
            file = self._file(path)
            if file.names.count(name) == 1:
                found = file.column(name)
        return found

    def select(self, request: Request) -> Reader:
        keys = {
            name: self._hive.values(name, use)
            for name, use in request.uses.items()
            if name in self._hive.names
        }
        parts: list[Part] = []
        for position, of_file in enumerate(self._parts_by_file(without(request, keys))):
            if keys:
                # A mere slice would be pickled with the values of all the files.
                constants = {
                    name: pa.concat_arrays([values[position : position + 1]]) for name, values in keys.items()
                }
                of_file = [WithConstants(part, constants) for part in of_file]
            parts.extend(of_file)
        return PartReader(with_small_joined(parts), request, portable=True, indexed=self._format == "Parquet")

    def _parts_by_file(self, request: Request) -> Iterator[list[Part]]:
        sizes = [file_size(path) for path in self._paths]
        least = SMALL_PART if len(self._paths) > _FEW_FILES else 0

        def cut(position: int) -> list[Part]:
            return self._file(self._paths[position]).parts(request, sizes[position])

        to_open = [position for position, size in enumerate(sizes) if size >= least]
        opened = dict(zip(to_open, in_order(cut, to_open, self._threads), strict=True))
        for position, path in enumerate(self._paths):
            yield opened[position] if position in opened else [self._file(path).whole(sizes[position])]
