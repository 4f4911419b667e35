"""A source together with the user's options: all that a method needs to make passes over the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from .._backends import Block, backend_of
from .._execution.devices import block_values, placed
from .._execution.merge import merge_all
from .._execution.progress import Progress
from .._execution.run import Run
from .._execution.threads import serial_blas
from .._model.schema import Schema
from .._types import Array
from .base import Source
from .screening import Screen, missing_labels

T = TypeVar("T")

_WIDE = 1024  # past so many columns the matrices are large, and BLAS does the threading


@dataclass
class PassLog:
    """What the passes have found and cost so far."""

    passes: int = 0
    n_dropped: int = 0
    device: str = "cpu"
    clean: bool = False
    """Whether a pass has shown that every row is an observation, so that none needs screening."""


@dataclass(frozen=True)
class Dataset:
    source: Source
    intercept: bool
    drop: bool
    device: str
    threads: int
    progress: Progress
    schema: Schema
    """The columns that work sees: the source's, unless there are ``steps``."""
    steps: tuple[Callable[[Block], Block], ...] = ()
    log: PassLog = field(default_factory=PassLog)
    matrix_free: bool = False
    """Whether the method holds no p × p matrix, so that our threads serve however wide the data is."""

    @property
    def passes(self) -> int:
        return self.log.passes + self.source.scans

    def transformed(self, step: Callable[[Block], Block], schema: Schema | None = None) -> Dataset:
        """Return the same rows with a pure function applied to each screened piece. Passes count for both."""
        return replace(self, steps=(*self.steps, step), schema=schema or self.schema)

    @contextmanager
    def blas_limited(self) -> Iterator[None]:
        """Set up BLAS for a whole call. Its own threads would only compete with ours on small matrices."""
        with nullcontext() if self._blas_threads else serial_blas():
            yield

    @property
    def _blas_threads(self) -> bool:
        return len(self.schema.names) > _WIDE and self.threads > 1 and not self.matrix_free

    def reduce(
        self,
        work: Callable[[Block], T | None],
        merge: Callable[[T, T], T],
        label: str,
        *,
        offsets: bool = False,
        first_try: Callable[[Block], T | None] | None = None,
    ) -> T:
        """Make one pass: apply ``work`` to every block, and merge the results in row order.

        Parameters
        ----------
        work, merge
            As in `Source.reduce`. ``work`` gets at least one row, finite values and positive weights.
            A block can be of any size: cut it with `Backend.tiles` or `Backend.pieces`.
        label
            For the progress bar.
        offsets
            Whether ``work`` uses `Block.positions`.
        first_try
            Spares the screening of blocks that need none. It may get zero weights and values that are
            not finite, and returns None if it meets the latter; the block then goes to ``work``.
        """
        if self.log.passes:
            self.require_rereadable(label)
        screen = Screen(self.source.schema, self.drop)
        task = _Task(work, merge, first_try, screen, self.steps, self.device, self.log.clean)
        with self._run(label, offsets) as run:
            tally: _Tally[T] | None = self.source.reduce(task, partial(_merge_tallies, merge), run)
        self.log.passes += 1
        if tally is None or tally.value is None:
            self.log.n_dropped = tally.dropped if tally else 0
            raise ValueError(_why_empty(tally))
        self.log.n_dropped = tally.dropped
        self.log.device = tally.device
        self.log.clean = tally.clean
        return tally.value

    def map(self, work: Callable[[Block], Array], width: int, label: str) -> Array:
        """Return ``work`` of every block, stacked, as in `Source.map`. No row is screened or dropped."""
        with self._run(label, offsets=False) as run:
            return self.source.map(partial(_quietly, work), width, run)

    def count_rows(self) -> int:
        """Return the number of rows in the input, missing ones included."""
        if self.source.n_rows is None:
            self.require_rereadable("Counting rows")
        with self._run("Counting rows", offsets=False) as run:
            return self.source.count_rows(run)

    def require_rereadable(self, purpose: str) -> None:
        if not self.source.rereadable:
            raise ValueError(
                f"{purpose} needs a second read of the data, and an iterator can be read only once. "
                "Pass arrays, a memory map, a Dask collection or files instead."
            )

    @contextmanager
    def _run(self, label: str, offsets: bool) -> Iterator[Run]:
        threads = 1 if self._blas_threads else self.threads
        with self.blas_limited(), self.progress.stage(label) as report:
            yield Run(threads, offsets, block_values(self.device), report)


@dataclass(frozen=True)
class _Tally(Generic[T]):
    value: T | None
    dropped: int
    clean: bool
    device: str


def _merge_tallies(merge: Callable[[T, T], T], a: _Tally[T], b: _Tally[T]) -> _Tally[T]:
    value = merge_all((a.value, b.value), merge)
    return _Tally(value, a.dropped + b.dropped, a.clean and b.clean, max(a.device, b.device))


@dataclass(frozen=True)
class _Task(Generic[T]):
    """What happens to one block, on whichever thread or worker holds it."""

    work: Callable[[Block], T | None]
    merge: Callable[[T, T], T]
    first_try: Callable[[Block], T | None] | None
    screen: Screen
    steps: tuple[Callable[[Block], Block], ...]
    device: str
    clean: bool

    def __call__(self, block: Block) -> _Tally[T] | None:
        # Values that are not finite are found in the results, and reported by name.
        with (
            np.errstate(all="ignore"),
            serial_blas() if block.p <= _WIDE else nullcontext(),
            closing(placed(block, self.device)) as parts,
        ):
            tallies = map(self._tally, parts if block.n else ())
            tally = merge_all(tallies, partial(_merge_tallies, self.merge)) or _Tally(None, 0, True, "cpu")
        return replace(tally, dropped=tally.dropped + block.dropped) if block.dropped else tally

    def _tally(self, block: Block) -> _Tally[T] | None:
        backend = backend_of(block.X)
        if not self.steps:
            if self.clean:
                return _Tally(self.work(block), 0, True, backend.device)
            if self.first_try is not None and (
                block.labels is None or not missing_labels(block.labels).any()
            ):
                least = self.screen.check_weights(block)
                if least >= 0 and (value := self.first_try(block)) is not None:
                    return _Tally(value, 0, least > 0, backend.device)
        return merge_all(map(self._screened, backend.pieces(block)), partial(_merge_tallies, self.merge))

    def _screened(self, piece: Block) -> _Tally[T]:
        rows, dropped = (piece, 0) if self.clean else self.screen(piece)
        value = merge_all(map(self.work, _stepped(rows, self.steps)), self.merge) if rows.n else None
        return _Tally(value, dropped, rows.n == piece.n, backend_of(piece.X).device)


def _stepped(piece: Block, steps: tuple[Callable[[Block], Block], ...]) -> Iterator[Block]:
    if not steps:
        yield piece
        return
    backend = backend_of(piece.X)
    # A step may widen the rows, so it is tried on one of them to see how many fit.
    probe = steps[0](piece.rows(0, 1))
    for part in piece.split(max(backend.piece_values // (probe.p + probe.k), 1024)):
        yield from _stepped(steps[0](part), steps[1:])


def _quietly(work: Callable[[Block], Array], block: Block) -> Array:
    with np.errstate(all="ignore"), closing(placed(block, "auto")) as where_it_is:
        return work(next(where_it_is))


def _why_empty(tally: _Tally[T] | None) -> str:
    if tally is None:
        return "The data has no rows."
    if tally.dropped:
        return f"No rows are left after dropping the {tally.dropped:,} with a missing value."
    return "No rows are left: all weights are zero."
