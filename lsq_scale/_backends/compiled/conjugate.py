"""The call of the kernel for conjugate gradients."""

from dataclasses import dataclass

import numpy as np

from ..._types import Array, Codes, Floats, Ints
from .calling import aligned_zeros, rounded_up, run, words_of
from .cpu import host
from .sparse import rows_argument, stepped

_CACHED = 2**15  # columns, up to which their order hardly matters


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The arrays are those of `kernels.conjugate.Columns` and `Sets`."""

    X: Array
    w: Floats | None
    scale: Floats
    rest: Floats
    penalty: Floats
    code: Codes
    pull: Floats
    push: Floats
    share: Floats


@dataclass(frozen=True, kw_only=True)
class Steps:
    """What some steps have done."""

    step: Floats
    gradient: Floats
    fall: float
    trace: float
    """Of H⁻¹ on their directions."""
    count: int


class ConjugateGradients:
    """A search, which keeps its direction from one call to the next."""

    def __init__(self, problem: Problem) -> None:
        X, w = _by_length(problem.X, problem.w)
        X, self._columns = _by_first_use(X)
        self._p = X.shape[1]
        size = rounded_up(self._p, host().lanes)
        vectors = aligned_zeros(5 * size).reshape(5, size)
        given = (problem.scale, problem.rest, problem.penalty, problem.pull, problem.push)
        np.stack([each[self._columns] for each in given], out=vectors[:, : self._p])
        scale, rest, penalty, pull, push = vectors
        code = np.pad(problem.code[self._columns], (0, size - self._p))
        count = len(problem.share)
        self._problem = (
            rows_argument(X),
            *stepped(w),
            (size, scale, rest, penalty),
            (count, code, pull, push, problem.share, np.zeros(count)),
        )
        self._words = tuple(words_of(self._problem))
        """They hold only addresses, so `_problem` keeps the arrays alive."""
        self._work = aligned_zeros(2 * size)
        self._direction = aligned_zeros(size)
        self._square = np.inf

    def restart(self) -> None:
        self._direction[:] = 0.0
        self._square = np.inf

    def advance(self, gradient: Floats, goal: float, most: int) -> Steps:
        """Take steps until the gradient is no longer than a goal."""
        step, moved = aligned_zeros(2 * len(self._direction)).reshape(2, -1)
        moved[: self._p] = gradient[self._columns]
        numbers = np.array([self._square, 0.0, 0.0, 0.0])
        search = (step, moved, self._direction, numbers)
        run("conjugate", "steps", self._words, search, self._work, float(goal) ** 2, most)
        self._square, fall, trace, count = numbers.tolist()
        whole_step = np.zeros(len(gradient))
        whole_step[self._columns] = step[: self._p]
        gradient = gradient.copy()
        gradient[self._columns] = moved[: self._p]
        return Steps(step=whole_step, gradient=gradient, fall=fall, trace=trace, count=int(count))


def _by_length(X: Array, w: Floats | None) -> tuple[Array, Floats | None]:
    """Sort the rows by their number of stored values, so that the processor foresees where each one ends."""
    lengths = np.minimum(np.diff(X.indptr), 255).astype(np.uint8)
    if (lengths[1:] >= lengths[:-1]).all():
        return X, w
    order = np.argsort(lengths, stable=True)
    return X[order], None if w is None else w[order]


def _by_first_use(X: Array) -> tuple[Array, Ints | slice]:
    """Number the columns of wide data as the rows meet them, and leave out empty ones. Return their order.

    Most values then find their column next to the last one's in memory.
    """
    n, p = X.shape
    if p <= max(2 * n, _CACHED):
        return X, slice(None)
    places = np.arange(X.nnz, dtype=np.int32)
    first = np.full(p, X.nnz, dtype=np.int32)
    np.minimum.at(first, X.indices, places)
    first = first[X.indices]
    is_new = first == places
    numbers = np.cumsum(is_new, dtype=np.int32) - 1
    columns = X.indices[is_new].astype(np.int64)
    return type(X)((X.data, numbers[first], X.indptr), shape=(n, len(columns))), columns
