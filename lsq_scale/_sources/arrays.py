"""The source for arrays and frames whose rows can be read in any order."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .._backends import NUMPY, Backend, Block, backend_of, is_sparse
from .._backends.matrices import SideBySide
from .._execution.merge import merge_all
from .._execution.run import Run
from .._execution.threads import in_order
from .._model.schema import Schema
from .._types import Array
from .base import Source
from .keys import check_labels, read_key
from .operands import Operand, operand
from .values import Values, joint_exact, joint_origin, with_long_columns

T = TypeVar("T")

_LARGEST_READ = 2**23  # values; storage chunks that are larger than this are read more than once
_BLOCK_OVERHEAD = 2**19  # values that could be read in the time that Python spends on a block
_FREE_ARRAYS = 10  # past so many in a block, that time is in proportion to their number
_MAX_BLOCK_WORK = 2**27  # in the same unit: a tenth of a second, for which Ctrl-C may have to wait
_LONG_ROW = 1024  # values, past which BLAS does the threading
_MAX_LONG_ROWS = 16_384
_CONVERTING = 5  # numbers held for each, to take out the origin of integers or to sort labels


class ArraySource(Source):
    """X with its y, weights and the labels of any keys. X and y may be `Operand`s already.

    Rows pair by position. The caller checks any pandas indexes, of which this may hold only a part.
    """

    n_rows: int

    def __init__(
        self, X: Any, y: Any = None, weights: Any = None, keys: Mapping[str, Any] | None = None
    ) -> None:
        self._X = X if isinstance(X, Operand) else operand("X", X)
        self._y = y if y is None or isinstance(y, Operand) else operand("y", y)
        self._w = None if weights is None else operand("weights", weights)
        self._keys = keys or {}
        self.n_rows = self._X.shape[0]
        if self._w is not None and self._w.width != 1:
            raise ValueError(f"weights must have one value for each row, but its shape is {self._w.shape}.")
        lengths = {what: part.shape[0] for what, part in (("y", self._y), ("weights", self._w)) if part}
        for name, labels in self._keys.items():
            check_labels(name, labels)
            # np.shape would make an array of texts, each as long as the longest.
            lengths[name] = labels.shape[0] if hasattr(labels, "shape") else len(labels)
        for what, rows in lengths.items():
            if rows != self.n_rows:
                raise row_mismatch(what, rows, self.n_rows)
        self.schema = _schema(self._X, self._y)
        self._like = self._X.read(0, 0).array if self._X.array is None else self._X.array
        self._backend = backend_of(self._like)
        self._on_host = isinstance(self._backend, type(NUMPY))

    @property
    def in_memory(self) -> bool:
        return self._on_host and (self._X.in_place or self.is_sparse)

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self._like)

    @property
    def stored_width(self) -> int:
        return math.ceil(self._X.width * self._X.density) + len(self.schema.targets)

    def for_products(self) -> Source:
        if self._X.for_products is None:
            return self
        source = copy.copy(self)
        source._X = self._X.for_products()
        return source

    def blocks(self, run: Run) -> Iterator[Block]:
        """Yield the blocks in order, on the calling thread."""
        for span in self._spans(run):
            yield self._read(span)
            run.report(span[1], self.n_rows)

    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        return merge_all(self._each(work, self._spans(run), run), merge)

    def map(self, work: Callable[[Block], Array], width: int, run: Run) -> Array:
        spans = self._spans(run, results=width)
        if len(spans) == 1:
            return work(self._read((0, self.n_rows)))
        xp, device = self._backend.xp, getattr(self._like, "device", None)
        with self._backend.on_device_of(self._like):
            out = xp.empty((self.n_rows, width), dtype=xp.float64, device=device)

        def fill(block: Block) -> None:
            with self._backend.on_device_of(out):
                out[block.offset : block.offset + block.n, :] = work(block)

        for _ in self._each(fill, spans, run):
            pass
        return out

    def _each(self, work: Callable[[Block], T], spans: list[tuple[int, int]], run: Run) -> Iterator[T]:
        threads = run.threads if self._on_host else 1
        for (_, stop), result in zip(
            spans, in_order(lambda span: work(self._read(span)), spans, threads), strict=True
        ):
            run.report(stop, self.n_rows)
            yield result

    def _spans(self, run: Run, results: int = 0) -> list[tuple[int, int]]:
        """Return the rows of each block. ``results`` counts the numbers that the work gives for each row."""
        n = self.n_rows
        copied = [part for part in (self._X, self._y, self._w) if part and not self._is_resident(part)]
        if self._on_host:
            rows = self._host_rows(
                run, sum(part.width for part in copied) + len(self._keys) + max(results, run.results)
            )
        else:
            # Only what has to be converted or brought to the device limits the size of a block.
            vectors = sum(part.width * (1 if part.in_place else _CONVERTING) for part in copied)
            vectors += _CONVERTING * len(self._keys)
            rows = self._backend.block_rows(self._like, n, vectors) if vectors else max(n, 1)
        return [(start, min(start + rows, n)) for start in range(0, n, rows)]

    def _host_rows(self, run: Run, vectors: int) -> int:
        """Return the rows in a block, for each of which so many numbers are held."""
        X, n = self._X, self.n_rows
        width = int(X.width * X.density) + 1 + len(self.schema.targets)
        rows = max(run.block_values // width, min(16 * width, 4096))
        if self.is_sparse:  # A block's result has p numbers, so it should store several times as many.
            rows = max(rows, 6 * X.width // width)
        if run.max_rows is not None and X.in_place:
            return min(
                math.ceil(n / (2 * math.ceil(n / (2 * run.max_rows)))) if n > run.max_rows else rows, rows
            )
        if X.grain * width > _LARGEST_READ:
            return max(rows, _LARGEST_READ // width)
        if n > rows and X.in_place:
            longest = length_of_views(n, width)
            if _LONG_ROW < X.width * X.density < n:  # A block's p × p result takes many passes of its own.
                longest = _MAX_LONG_ROWS
            if vectors:
                longest = min(longest, run.block_values // (4 * vectors))
            rows = max(rows, longest, run.min_rows)
            # Equal blocks, and an even number, keep the threads busy to the end.
            return math.ceil(n / (2 * math.ceil(n / (2 * rows))))
        return X.grain * max(rows // X.grain, 1)

    def _is_resident(self, part: Operand) -> bool:
        return part.in_place and (self._on_host or type(part.array) is type(self._like))

    def _read(self, span: tuple[int, int]) -> Block:
        X = self._X.read(*span)
        y = self._y.read(*span) if self._y else Values(np.empty((span[1] - span[0], 0)), np.empty(0))
        y = _whole(y)
        targets = _moved(y.array, self._backend, X.array)
        w = None
        if self._w is not None:
            values = self._w.read(*span)
            w = values.array[:, 0] if values.origin is None else values.array[:, 0] + float(values.origin[0])
            w = _moved(w, self._backend, targets)
        keys = {}
        for name, labels in self._keys.items():
            key = read_key(labels, *span)
            keys[name] = replace(key, codes=_moved(key.codes, self._backend, targets))
        return Block(
            X=X.array,
            y=targets,
            w=w,
            keys=keys,
            origin=joint_origin([X, y]),
            resolution=X.resolution,
            offset=span[0],
            exact=joint_exact([X, y]),
        )


def length_of_views(n: int, width: int, arrays: int = 1) -> int:
    """Return the rows for a block that costs no memory, and whose columns lie in so many ``arrays``.

    Each block holds the interpreter for a fixed time, and the threads can share out only whole blocks. The
    sum of the two losses is least where the work in a block is the geometric mean of that time and all work.
    """
    work = width * (1 + width / 32)  # for a row, in units of the time to read a value
    overhead = _BLOCK_OVERHEAD * max(arrays / _FREE_ARRAYS, 1)
    return int(min(math.sqrt(n * work * overhead), _MAX_BLOCK_WORK) / work)


def _whole(values: Values) -> Values:
    """Copy columns that lie apart into one matrix, and keep the integers which that rounds."""
    if not isinstance(values.array, SideBySide):
        return values
    return replace(with_long_columns(values), array=NUMPY.as_float64(values.array))


def _moved(array: Array, backend: Backend, like: Array) -> Array:
    """Bring y or the weights to the device of X."""
    if isinstance(array, np.ndarray):
        return backend.from_host(array, like)
    if type(array) is type(like) and array.device == like.device:
        return array
    return backend.from_host(backend_of(array).to_host(array), like)


def row_mismatch(what: str, rows: int, expected: int, lead: str = "X") -> ValueError:
    return ValueError(f"{lead} has {expected:,} rows, but {what} has {rows:,}. They must match row for row.")


@functools.lru_cache(8)
def _numbered(letter: str, count: int) -> tuple[str, ...]:
    return tuple(f"{letter}{j}" for j in range(count))


def _schema(X: Operand, y: Operand | None) -> Schema:
    names = X.names or _numbered("x", X.width)
    if y is None:
        return Schema(names, (), X.names is not None)
    if y.width == 0:
        raise ValueError("y has no columns.")
    vector = len(y.shape) == 1
    targets = y.names or (("y",) if vector else _numbered("y", y.width))
    return Schema(names, targets, X.names is not None, vector)
