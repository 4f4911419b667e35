"""A source together with the user's options: all that a method needs to make passes over the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add
from typing import Generic, TypeVar

import numpy as np

from .._backends import Block, backend_of, is_sparse
from .._backends.matrices import SideBySide, stored_width
from .._execution.devices import block_values, placed
from .._execution.merge import merge_all
from .._execution.progress import Progress
from .._execution.run import Run
from .._model.effects import Absorption
from .._model.factor import RFactor
from .._model.schema import Schema
from .._numerics.blas_threads import limited_blas, serial_blas
from .._types import Array
from .base import Source
from .changes import Checksum, Sums, changed_data, read_only_once
from .origins import exact_columns
from .screening import Screen, check_frequencies

T = TypeVar("T")

_NARROW = 200  # up to so many columns, a factorisation takes less time than starting a thread
_WIDE = 1024  # past so many columns the matrices are large, and BLAS does the threading

_ANY_THREADS = 2**24  # values that the threads may hold, however small the data is

_LARGE = 2**20
"""Values. The portable code takes some milliseconds for so many, which is less than loading a kernel does."""


def is_large(values: int) -> bool:
    """Tell whether work on so many values pays for compiled kernels."""
    return values >= _LARGE


@dataclass
class PassLog:
    """What the passes have found and cost so far."""

    passes: int = 0
    n_rows: int = 0
    """The observations."""
    n_dropped: int = 0
    device: str = "cpu"
    clean: bool = False
    """Whether a pass has shown that every row is an observation, so that none needs screening."""
    levels: int = 0
    """The most levels that a key had in one block."""


@dataclass(frozen=True)
class Dataset:
    source: Source
    intercept: bool
    drop: bool
    device: str
    threads: int
    progress: Progress
    steps: tuple[Callable[[Block], Block], ...] = ()
    stepped_schema: Schema | None = None
    log: PassLog = field(default_factory=PassLog)
    matrix_free: bool = False
    """Whether the method holds no p × p matrix, so that our threads serve however wide the data is."""
    keyed: bool = False
    """Whether the blocks carry keys."""
    column_names: Mapping[str, str] = field(default_factory=dict)
    """What the user calls the columns of "weights" and of each key, where they have names."""
    checksum: Checksum | None = None
    """For a source that may change between two passes."""
    absorbed: Absorption | None = None
    """The fixed effects that a step takes out of the columns."""
    frequency: bool = False
    """Whether each weight counts equal rows. Passes see plain weights, and `Estimate.expanded` recounts."""
    is_batch: bool = False
    """Whether the rows are one update of a model, which is likely to get many."""
    _limits: list[ExitStack] = field(default_factory=list)

    @property
    def schema(self) -> Schema:
        """The columns that work sees: the source's, unless ``steps`` change them."""
        return self.stepped_schema or self.source.schema

    @property
    def passes(self) -> int:
        return self.log.passes + self.source.scans

    def transformed(self, step: Callable[[Block], Block], schema: Schema | None = None) -> Dataset:
        """Return the same rows with a pure function applied to each screened piece. Passes count for both."""
        return replace(self, steps=(*self.steps, step), stepped_schema=schema or self.schema)

    def holding(self, vectors: int) -> Dataset:
        """Return the same rows for passes in which each thread holds so many numbers for each column.

        There are no more threads than can do that in about the memory that the data takes.
        """
        if self.source.n_rows is None:
            return self
        values = max(self.source.n_rows * self.source.stored_width, _ANY_THREADS)
        threads = values // max(vectors * len(self.schema.names), 1)
        return replace(self, threads=min(max(threads, 1), self.threads))

    def read_once(self) -> Dataset:
        """Return the same rows for a single pass, which keeps nothing to compare a second with."""
        return replace(self, checksum=None)

    def record_factor(self, factor: RFactor) -> None:
        """Take the factor of all rows from a pass that `gives_factor`, as its checksum."""
        if self.checksum is not None and not self.steps:
            self.checksum.compare_factor(factor)

    @contextmanager
    def blas_limited(self) -> Iterator[None]:
        """Set up BLAS for a whole call. Its own threads would only compete with ours on small matrices."""
        with ExitStack() as limit:
            limit.enter_context(limited_blas(self.threads if self._blas_threads else 1))
            self._limits.append(limit)
            try:
                yield
            finally:
                self._limits.pop()

    def find_levels(self) -> None:
        """Read the data for its levels, if they are pending."""
        if not self.source.levels_pending:
            return
        if not self.source.rereadable:
            raise read_only_once("Finding the levels first", " Or name them: C(c, levels=['a', 'b']).")
        if self.checksum is not None:  # which needs the numbers too
            self.reduce(_rows_of, add, "Levels", matrix_free=True)
            return
        with self._run("Levels", matrix_free=True) as run:
            self.source.find_levels(run)

    @property
    def factor_threads(self) -> int:
        """How many p × p matrices to factor at once. BLAS's own threads take large ones."""
        return self.threads if _NARROW < len(self.schema.names) <= _WIDE else 1

    @property
    def _blas_threads(self) -> bool:
        return len(self.schema.names) > _WIDE and self.threads > 1 and not self.matrix_free

    @property
    def large(self) -> bool | None:
        """`Block.large`; None where the size of the input is unknown."""
        rows = self.source.likely_rows if self.source.n_rows is None else self.source.n_rows
        if rows is None:
            return None
        values = rows * (len(self.schema.names) + 1 if self.steps else self.source.stored_width)
        # A matrix-free method reads many times. Portable code is slow on keys, steps and sparse data.
        work = 8 if self.matrix_free or self.is_batch or self.keyed or self.steps else 1
        if self.source.is_sparse:
            work *= 32 if self.matrix_free else 8
        return is_large(values * work)

    def reduce(
        self,
        work: Callable[[Block], T | None],
        merge: Callable[[T, T], T],
        label: str,
        *,
        offsets: bool = False,
        min_rows: int = 0,
        max_rows: int | None = None,
        matrix_free: bool = False,
        first_try: Callable[[Block], T | None] | None = None,
        gives_factor: bool = False,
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
            Whether ``work`` uses `Block.offset`.
        min_rows, max_rows
            Ask for blocks of at least or at most so many rows, where that takes no copy.
        matrix_free
            Whether ``work`` holds no p × p matrix, so that our threads serve however wide the data is.
        first_try
            Spares the screening of blocks that need none. It may get any values and weights, and returns
            None unless they are finite and the weights positive; the block then goes to ``work``.
        gives_factor
            Whether the caller will pass the result to `record_factor`, which spares the pass a checksum.
        """
        if self.log.passes:
            self.require_rereadable(label)
        gives_factor = gives_factor and not self.steps  # which would make it that of other columns
        task = _Task(
            work=work,
            merge=merge,
            first_try=first_try,
            screen=Screen(self.source.schema, self.drop, self.frequency),
            steps=self.steps,
            device=self.device,
            # A source that finds levels has to screen its rows itself.
            clean=self.log.clean or self.source.levels_pending,
            large=self.large,
            checksum=None if self.checksum is None else self.checksum.reduction(gives_factor),
        )
        with self._run(label, offsets, min_rows, matrix_free) as run:
            run = run if max_rows is None else replace(run, max_rows=max_rows)
            tally: _Tally[T] | None = self.source.reduce(task, partial(_merge_tallies, merge), run)
        if self.log.passes:
            self._require_same_counts(tally or _Tally(None, "cpu"))
        self.log.passes += 1
        if tally is None or tally.value is None:
            self.log.n_dropped = tally.dropped if tally else 0
            self.source.explain_no_rows(Run(self.threads))
            raise ValueError(_why_empty(tally, self.source.likely_rows or self.source.n_rows, self.frequency))
        if self.checksum is not None and tally.sums is not None:
            self.checksum.compare(tally.sums)
        self.log.n_rows = tally.rows
        self.log.n_dropped = tally.dropped
        self.log.device = tally.device
        self.log.clean = tally.clean
        self.log.levels = tally.levels
        return tally.value

    def _require_same_counts(self, tally: _Tally[T]) -> None:
        for what, before, now in (
            ("observations", self.log.n_rows, tally.rows),
            ("rows with a missing value", self.log.n_dropped, tally.dropped),
        ):
            if now != before:
                raise changed_data(f"it had {before:,} {what}, and then {now:,}")

    def map(self, work: Callable[[Block], Array], width: int, label: str) -> Array:
        """Return ``work`` of every block, stacked, as in `Source.map`. No row is screened or dropped."""
        with self._run(label, matrix_free=self.source.is_coded) as run:
            return self.source.map(partial(_quietly, work, self.large), width, run)

    def count_rows(self) -> int:
        """Return the number of rows in the input, missing ones included."""
        if self.source.n_rows is None:
            self.require_rereadable("Counting rows")
        with self._run("Counting rows", matrix_free=True) as run:
            return self.source.count_rows(run)

    def require_rereadable(self, purpose: str) -> None:
        if not self.source.rereadable:
            raise read_only_once(purpose)

    @contextmanager
    def _run(
        self, label: str, offsets: bool = False, min_rows: int = 0, matrix_free: bool = False
    ) -> Iterator[Run]:
        threads = 1 if self._blas_threads and not matrix_free else self.threads
        with (
            limited_blas(1 if threads == self.threads else self.threads),
            self.progress.stage(label) as report,
        ):
            yield Run(threads, offsets, block_values(self.device), report, min_rows)
        if self._blas_threads:  # the pass may have found so many levels that it has become wide
            for limit in self._limits:
                limit.close()
                limit.enter_context(limited_blas(self.threads))


@dataclass(frozen=True)
class _Tally(Generic[T]):
    value: T | None
    device: str
    rows: int = 0
    dropped: int = 0
    clean: bool = True
    levels: int = 0
    sums: Sums | None = None


def _merge_tallies(merge: Callable[[T, T], T], a: _Tally[T], b: _Tally[T]) -> _Tally[T]:
    return _Tally(
        value=merge_all((a.value, b.value), merge),
        device=b.device if a.device == "cpu" else a.device,  # an accelerator, if any took part
        rows=a.rows + b.rows,
        dropped=a.dropped + b.dropped,
        clean=a.clean and b.clean,
        levels=max(a.levels, b.levels),
        sums=merge_all((a.sums, b.sums), add),
    )


def _rows_of(block: Block) -> int:
    return block.n


def _sized(block: Block, large: bool | None) -> Block:
    """Set `Block.large`. An input of unknown size is taken to have a few such blocks."""
    large = is_large(4 * block.n * (stored_width(block.X) + block.k)) if large is None else large
    return replace(block, large=True) if large else block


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
    large: bool | None
    checksum: Callable[[Block], Sums] | None

    def __call__(self, block: Block) -> _Tally[T]:
        if self.device == "cuda" and isinstance(block.X, SideBySide):  # which goes there as float64
            block = replace(block, exact=exact_columns(block))
        # Values that are not finite are found in the results, and reported by name.
        with (
            np.errstate(all="ignore"),
            serial_blas() if block.p <= _WIDE else nullcontext(),
            closing(placed(_sized(block, self.large), self.device)) as parts,
        ):
            tallies = map(self._tally, parts if block.n else ())
            tally = merge_all(tallies, partial(_merge_tallies, self.merge)) or _Tally(None, "cpu")
        if not block.dropped and not block.keys:
            return tally
        levels = max((len(key.levels) for key in block.keys.values()), default=0)
        return replace(tally, dropped=tally.dropped + block.dropped, levels=levels)

    def _tally(self, block: Block) -> _Tally[T] | None:
        backend = backend_of(block)
        if self.screen.frequency and not self.clean:
            for span in block.split(backend.span_rows(block, 2)):
                check_frequencies(span.w, self.screen.drop)
        labelled = all(key.complete for key in block.keys.values())
        clean = self.clean and labelled  # A kernel must never get a missing label, even of data that changed.
        if not self.steps:
            if clean:
                sums = self._sums(block)
                return _Tally(self.work(block), backend.device, rows=block.n, sums=sums)
            if self.first_try is not None and labelled:
                value = self.first_try(block)
                if value is not None:
                    return _Tally(value, backend.device, rows=block.n, sums=self._sums(block))
        spans = block.split(backend.span_rows(block, 2))
        return merge_all((self._screened(span, clean) for span in spans), partial(_merge_tallies, self.merge))

    def _screened(self, span: Block, clean: bool) -> _Tally[T]:
        rows, dropped = (span, 0) if clean else self.screen(span)
        sums = self._sums(rows)
        return _Tally(
            value=merge_all(map(self.work, _stepped(rows, self.steps)), self.merge) if rows.n else None,
            device=backend_of(span).device,
            rows=rows.n,
            dropped=dropped,
            clean=rows.n == span.n,
            sums=sums,
        )

    def _sums(self, rows: Block) -> Sums | None:
        return self.checksum(rows) if self.checksum is not None and rows.n else None


def _stepped(piece: Block, steps: tuple[Callable[[Block], Block], ...]) -> Iterator[Block]:
    if not piece.n:  # A step may leave out rows.
        return
    if not steps:
        yield piece
        return
    backend = backend_of(piece)
    if getattr(steps[0], "keeps_width", False):  # and makes one dense copy
        rows = 2 * backend.piece_values // (piece.p + piece.k)
    else:  # A step may widen the rows, so it is tried on one of them to see how many fit.
        probe = steps[0](piece.rows(0, 1))
        width = probe.p + probe.k
        rows = backend.span_rows(piece, 0) if is_sparse(probe.X) else backend.piece_values // width
    for part in piece.split(max(rows, 1024)):
        yield from _stepped(steps[0](part), steps[1:])


def _quietly(work: Callable[[Block], Array], large: bool | None, block: Block) -> Array:
    with np.errstate(all="ignore"), closing(placed(_sized(block, large), "auto")) as where_it_is:
        return work(next(where_it_is))


def _why_empty(tally: _Tally[T] | None, rows: int | None, frequency: bool) -> str:
    if tally is None and not rows:
        return "The data has no rows."
    if tally is not None and tally.dropped:
        return f"No rows are left after dropping the {tally.dropped:,} with a missing value."
    return f"No rows are left: all {'frequencies' if frequency else 'weights'} are zero."
