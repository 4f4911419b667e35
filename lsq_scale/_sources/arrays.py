"""The source for arrays and frames whose rows can be read in any order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._backends import NUMPY, Backend, Block, backend_of, is_instance
from .._execution.merge import merge_all
from .._execution.run import Run
from .._execution.threads import in_order
from .._model.schema import Schema
from .._types import Array
from .base import Source
from .operands import Operand, is_column, native, operand
from .values import Values, joint_origin

T = TypeVar("T")

ARGUMENTS = ("X", "y", "weights", "the labels")

_LARGEST_READ = 2**23  # values; storage chunks that are larger than this are read more than once


class ArraySource(Source):
    """X with its y, weights and labels, any of which may be None. X may be an `Operand` already."""

    n_rows: int

    def __init__(self, X: Any, y: Any = None, weights: Any = None, labels: Any = None) -> None:
        self._X = X if isinstance(X, Operand) else operand("X", X)
        self._y = y if y is None or isinstance(y, Operand) else operand("y", y)
        self._w = None if weights is None else operand("weights", weights)
        self._labels = labels
        self.n_rows = self._X.shape[0]
        if self._w is not None and self._w.width != 1:
            raise ValueError(f"weights must have one value for each row, but its shape is {self._w.shape}.")
        if labels is not None and np.ndim(labels[:1]) != 1:
            raise ValueError("The fold or cluster labels must be one-dimensional, with one for each row.")
        for what, given, other in (
            ("y", y, self._y),
            ("weights", weights, self._w),
            ("the labels", labels, None),
        ):
            if given is not None:
                rows = np.shape(given)[0] if other is None else other.shape[0]
                if rows != self.n_rows:
                    raise row_mismatch(what, rows, self.n_rows)
        if hasattr(y, "iloc") or weights is not None or labels is not None:
            _check_indexes(X, y, weights, labels)
        self.schema = _schema(self._X, self._y)
        self._like = self._X.read(0, 0).array
        self._backend = backend_of(self._like)

    def blocks(self, run: Run) -> Iterator[Block]:
        """Yield the blocks in order, on the calling thread."""
        for span in self._spans(run):
            yield self._read(span)

    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        return merge_all(self._each(work, run), merge)

    def map(self, work: Callable[[Block], Array], width: int, run: Run) -> Array:
        if len(self._spans(run)) == 1:
            return work(self._read((0, self.n_rows)))
        xp, device = self._backend.xp, getattr(self._like, "device", None)
        with self._backend.on_device_of(self._like):
            out = xp.empty((self.n_rows, width), dtype=xp.float64, device=device)

        def fill(block: Block) -> None:
            with self._backend.on_device_of(out):
                out[block.offset : block.offset + block.n, :] = work(block)

        for _ in self._each(fill, run):
            pass
        return out

    def _each(self, work: Callable[[Block], T], run: Run) -> Iterator[T]:
        spans = self._spans(run)
        threads = run.threads if isinstance(self._backend, type(NUMPY)) else 1
        for (_, stop), result in zip(
            spans, in_order(lambda span: work(self._read(span)), spans, threads), strict=True
        ):
            run.report(stop, self.n_rows)
            yield result

    def _spans(self, run: Run) -> list[tuple[int, int]]:
        X, n = self._X, self.n_rows
        width = int(X.width * X.density) + 1 + len(self.schema.targets)
        if isinstance(self._backend, type(NUMPY)):
            rows = max(run.block_values // width, min(16 * width, 4096))
            if X.grain * width <= _LARGEST_READ:
                rows = X.grain * max(rows // X.grain, 1)
            else:
                rows = max(rows, _LARGEST_READ // width)
        else:
            # Only what has to be converted or brought to the device limits the size of a block.
            parts = (part for part in (X, self._y, self._w) if part and not self._is_resident(part))
            copied = sum(part.width for part in parts) + (self._labels is not None)
            rows = max(self._backend.piece_values // copied if copied else n, 1)
        return [(start, min(start + rows, n)) for start in range(0, n, rows)]

    def _is_resident(self, part: Operand) -> bool:
        return part.in_place and type(part.read(0, 0).array) is type(self._like)

    def _read(self, span: tuple[int, int]) -> Block:
        X = self._X.read(*span)
        y = self._y.read(*span) if self._y else Values(np.empty((span[1] - span[0], 0)), np.empty(0))
        w = None
        if self._w is not None:
            values = self._w.read(*span)
            w = values.array[:, 0] if values.origin is None else values.array[:, 0] + float(values.origin[0])
            w = _moved(w, self._backend, X.array)
        labels = None if self._labels is None else read_labels(self._labels, *span)
        targets = _moved(y.array, self._backend, X.array)
        return Block(X.array, targets, w, labels, joint_origin([X, y]), X.resolution, offset=span[0])


def read_labels(labels: Any, start: int, stop: int) -> NDArray[Any]:
    """Return some labels on the host. A missing one is NaN, NaT or None."""
    if is_instance(labels, "pandas", "Series"):
        labels = labels.array
    rows = labels[start:stop]
    if is_instance(rows, "polars", "Series"):
        rows = rows.to_arrow()
    if is_instance(rows, "pyarrow", "Array", "ChunkedArray"):
        return np.array(rows.to_pylist(), dtype=object) if rows.null_count else np.asarray(rows)
    if is_column(rows):
        return np.asarray(
            rows.to_numpy(dtype=object, na_value=None) if rows.isna().any() else rows.to_numpy()
        )
    if isinstance(rows, list | tuple) and len(set(map(type, rows))) > 1:
        return np.array(rows, dtype=object)  # NumPy would turn a NaN among texts into "nan"
    rows = native(rows)
    if np.ma.is_masked(rows):
        return np.where(rows.mask, np.array(None), rows.data)
    return np.asarray(backend_of(rows).to_host(rows))


def _moved(array: Array, backend: Backend, like: Array) -> Array:
    """Bring y or the weights to the device of X."""
    if isinstance(array, np.ndarray):
        return backend.from_host(array, like)
    if type(array) is type(like) and array.device == like.device:
        return array
    return backend.from_host(backend_of(array).to_host(array), like)


def index_pairs(arguments: Sequence[Any]) -> Iterator[tuple[int, int]]:
    """Yield the positions of each two arguments that both have a pandas index, and not the same one."""
    indexed = [i for i, data in enumerate(arguments) if is_instance(data, "pandas", "DataFrame", "Series")]
    for i, j in combinations(indexed, 2):
        if not arguments[i].index.equals(arguments[j].index):
            yield i, j


def _check_indexes(*arguments: Any) -> None:
    for i, j in index_pairs(arguments):
        ours, theirs = arguments[i].index, arguments[j].index
        if ours.nlevels == theirs.nlevels and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise index_mismatch(ARGUMENTS[i], ARGUMENTS[j])


def row_mismatch(what: str, rows: int, expected: int) -> ValueError:
    return ValueError(f"X has {expected:,} rows, but {what} has {rows:,}. They must match row for row.")


def index_mismatch(first: str, second: str) -> ValueError:
    return ValueError(
        f"{first} and {second} have the same index in a different order, so it is unclear which rows belong "
        "together. Sort both by the index, or pass .values to match them by position."
    )


def _schema(X: Operand, y: Operand | None) -> Schema:
    names = X.names or tuple(f"x{j}" for j in range(X.width))
    if y is None:
        return Schema(names, (), X.names is not None)
    if y.width == 0:
        raise ValueError("y has no columns.")
    vector = len(y.shape) == 1
    targets = y.names or (("y",) if vector else tuple(f"y{j}" for j in range(y.width)))
    return Schema(names, targets, X.names is not None, vector)
