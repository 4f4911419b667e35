"""The call of the kernel for conjugate gradients."""

from dataclasses import dataclass

import numpy as np

from ..._types import Array, Codes, Floats
from .calling import aligned_zeros, rounded_up, run, words_of
from .cpu import host
from .sparse import rows_argument, stepped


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
        self._p = len(problem.scale)
        size = rounded_up(self._p, host().lanes)
        columns = aligned_zeros(5 * size).reshape(5, size)
        given = (problem.scale, problem.rest, problem.penalty, problem.pull, problem.push)
        np.stack(given, out=columns[:, : self._p])
        scale, rest, penalty, pull, push = columns
        count = len(problem.share)
        X, w = _by_length(problem.X, problem.w)
        self._problem = (
            rows_argument(X),
            *stepped(w),
            (size, scale, rest, penalty),
            (count, np.pad(problem.code, (0, size - self._p)), pull, push, problem.share, np.zeros(count)),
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
        p = self._p
        step, moved = aligned_zeros(2 * len(self._direction)).reshape(2, -1)
        moved[:p] = gradient
        numbers = np.array([self._square, 0.0, 0.0, 0.0])
        search = (step, moved, self._direction, numbers)
        run("conjugate", "steps", self._words, search, self._work, float(goal) ** 2, most)
        self._square, fall, trace, count = numbers.tolist()
        return Steps(step=step[:p], gradient=moved[:p], fall=fall, trace=trace, count=int(count))


def _by_length(X: Array, w: Floats | None) -> tuple[Array, Floats | None]:
    """Sort the rows by their number of stored values, so that the processor foresees where each one ends."""
    lengths = np.diff(X.indptr)
    if (lengths[1:] >= lengths[:-1]).all():
        return X, w
    order = np.argsort(np.minimum(lengths, 255).astype(np.uint8), stable=True)
    return X[order], None if w is None else w[order]
