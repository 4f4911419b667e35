"""The source for an iterator of blocks, which can be read once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from .._backends import Block, is_instance
from .._errors import listing
from .._execution.merge import merge_all
from .._execution.run import Run
from .arrays import ArraySource
from .base import Source
from .opening import paired_arrays

T = TypeVar("T")


class StreamSource(Source):
    """Blocks ``(X, y)`` or ``(X, y, weights)``; or X alone, without ``targets``.

    Each block is finished before the next is drawn, since a generator may reuse its buffer.
    """

    rereadable = False

    def __init__(self, blocks: Iterable[Any], targets: bool = True) -> None:
        self._targets = targets
        self._rest = iter(blocks)
        try:
            self._next: ArraySource | None = self._open(next(self._rest), 0)
        except StopIteration:
            raise ValueError(
                "The data has no rows: the iterator is empty, or has been read already."
            ) from None
        self.schema = self._next.schema

    def _open(self, item: Any, index: int) -> ArraySource:
        if not self._targets:
            item = (item,)
        elif not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise TypeError(
                f"Without y, X must be an iterator of (X, y) or (X, y, weights) blocks, "
                f"but its item {index} is a {type(item).__name__}."
            )
        if any(is_instance(part, "dask.dataframe", "DataFrame", "Series") for part in item):
            raise TypeError(f"Block {index} holds a Dask frame. Compute it, or join the blocks in Dask.")
        X, y, weights = (*item, None, None)[:3]
        return paired_arrays(X, y, weights, {})

    def _sources(self) -> Iterator[ArraySource]:
        if self._next is not None:
            yield self._next
            self._next = None
        for index, item in enumerate(self._rest, 1):
            source = self._open(item, index)
            for ours, theirs in (
                (self.schema.names, source.schema.names),
                (self.schema.targets, source.schema.targets),
            ):
                if ours != theirs:
                    raise ValueError(
                        f"Block {index} has the columns {listing(theirs)}, but the first had {listing(ours)}."
                    )
            yield source

    def blocks(self, run: Run) -> Iterator[Block]:
        done = 0
        for source in self._sources():
            yield from source.blocks(run)
            done += source.n_rows
            run.report(done, None)

    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        def results() -> Iterator[T | None]:
            done = 0

            def placed_work(block: Block) -> T | None:
                return work(replace(block, offset=block.offset + done))

            inner = replace(run, report=lambda rows, _: run.report(done + rows, None))
            for source in self._sources():
                yield source.reduce(placed_work, merge, inner)
                done += source.n_rows

        return merge_all(results(), merge)
