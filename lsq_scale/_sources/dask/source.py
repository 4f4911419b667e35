"""The source for Dask arrays and frames: a tree reduction that reads each chunk once, where it lies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from dask.base import is_dask_collection

from ..._backends import Block, is_instance, is_sparse
from ..._errors import listing
from ..._execution.dask import active_client
from ..._execution.dask_internals import held_chunks, meta_of
from ..._execution.run import Run
from ..._model.schema import Schema
from ..._types import Array
from ..arrays import ArraySource
from ..base import Source
from ..beside import LETTERS, arguments_of, joined_operand
from ..changes import is_stored
from ..operands import operand, side_by_side
from .aligned import AlignedRows, Segment
from .chunks import NUMERIC, no_rows, unwrapped

T = TypeVar("T")


class DaskSource(Source):
    """X with its y, weights and keys, of which at least one is in Dask."""

    def __init__(
        self, X: Any, y: Any = None, weights: Any = None, keys: Mapping[str, Any] | None = None
    ) -> None:
        given = {**arguments_of(X), "y": y, "weights": weights, **(keys or {})}
        self._rows = AlignedRows({what: data for what, data in given.items() if data is not None})
        self.schema = _array_source({each.what: each.empty for each in self._rows.arguments}).schema
        self.n_rows = self._rows.n_rows
        self.may_change = any(map(_may_change, given.values()))
        X = unwrapped(next(iter(given.values())))
        self._like = meta_of(X) if is_dask_collection(X) else X

    @property
    def scans(self) -> int:
        return self._rows.scans

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self._like) or is_instance(self._like, "sparse", "SparseArray")

    def count_rows(self, run: Run) -> int:
        if self.n_rows is None:
            self.n_rows = self._rows.count(run)
        return self.n_rows

    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        value = self._rows.reduce(partial(_reduce_segment, self._reader(run), work, merge), merge, run)
        self.n_rows = self._rows.n_rows
        return value

    def map(self, work: Callable[[Block], Array], width: int, run: Run) -> Array:
        # The result may be computed on any scheduler, so each task keeps to one thread.
        job = partial(_map_segment, self._reader(replace(run, threads=1)), work, width)
        return self._rows.map(job, width, no_rows(self._like, 0), run)

    def lazily(self, work: Callable[[Block], object], run: Run) -> Array:
        return self._rows.lazily(partial(_of_blocks, self._reader(replace(run, threads=1)), work), run)

    def _reader(self, run: Run) -> _Reader:
        # Threads that Dask has no chunk for work within the chunks. A worker's threads are its own affair.
        bands = next(len(each.bands) for each in self._rows.arguments if each.bands)
        threads = 1 if active_client() else max(run.threads // bands, 1)
        return _Reader(self.schema, Run(threads, run.offsets, run.block_values, min_rows=run.min_rows))


def _may_change(data: Any) -> bool:
    data = unwrapped(data)
    if not is_dask_collection(data):
        return is_stored(data)
    chunks = held_chunks(data) if is_instance(data, "dask.array", "Array") else None
    return chunks is None or any(map(is_stored, chunks))


def _array_source(arguments: Mapping[str, Any]) -> ArraySource:
    keys = {name: labels for name, labels in arguments.items() if name not in NUMERIC}
    parts = {what: arguments[what] for what in LETTERS if what in arguments}
    X = arguments["X"] if list(parts) == ["X"] else joined_operand(parts)
    return ArraySource(X, arguments.get("y"), arguments.get("weights"), keys)


@dataclass(frozen=True)
class _Reader:
    """Turns the real chunks of a segment into a source, without copying them."""

    schema: Schema
    run: Run

    def source(self, segment: Segment) -> ArraySource:
        given = {what: _joined(what, band) for what, band in segment.items()}
        source = _array_source(given)
        found, declared = source.schema, self.schema
        for what, real, expected, named in (
            ("X", found.names, declared.names, found.named and declared.named),
            ("y", found.targets, declared.targets, is_instance(given.get("y"), "pandas", "DataFrame")),
        ):
            if len(real) != len(expected) or (named and real != expected):
                raise ValueError(
                    f"A chunk of {what} has the columns {listing(real)}, but {what} declares "
                    f"{listing(expected)}. Correct the chunks or the meta that were given to Dask."
                )
        return source


def _joined(what: str, band: list[Any]) -> Any:
    if len(band) == 1:
        return band[0]
    if any(is_instance(chunk, "scipy.sparse", "sparray", "spmatrix") for chunk in band):
        from scipy import sparse

        return sparse.hstack([sparse.csr_array(chunk) for chunk in band], format="csr")
    return side_by_side([operand(what, chunk) for chunk in band])


def _reduce_segment(
    reader: _Reader,
    work: Callable[[Block], T | None],
    merge: Callable[[T, T], T],
    offset: int,
    segment: Segment,
) -> T | None:
    return reader.source(segment).reduce(partial(_at, offset, work), merge, reader.run)


def _map_segment(
    reader: _Reader, work: Callable[[Block], Array], width: int, offset: int, segment: Segment
) -> Array:
    return reader.source(segment).map(partial(_at, offset, work), width, reader.run)


def _of_blocks(reader: _Reader, work: Callable[[Block], T], offset: int, segment: Segment) -> list[T]:
    return list(map(work, reader.source(segment).blocks(reader.run)))


def _at(offset: int, work: Callable[[Block], T], block: Block) -> T:
    return work(replace(block, offset=block.offset + offset))
