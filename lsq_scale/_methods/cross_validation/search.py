"""The search for the alpha that validates best."""

from collections.abc import Callable

import numpy as np

from ..._errors import ConvergenceWarning, warn
from ..._execution.threads import in_order
from ..._messages import Keyword, Message
from ..._solvers.paths import ANY_DECADES, Path
from ..._solvers.solution import AssessedSolution
from ..._types import Floats
from .training import Folds, mean_score

_GRID = 100
_PER_DECADE = 8  # where a grid of the usual size would have fewer
_MAX_GRID = 400
_EXTENSION = 24
_MAX_EXTENSIONS = 40
_FLAT = 1e-6
"""The relative change of the score, over a few candidates, that is worth no more of them. A much finer one
would follow rounding, which beside dependent columns grows as 1/α."""
_RANGE = 300  # alphas stay between 1e-300 and 1e300


def search(
    folds: Folds, family: Callable[[AssessedSolution], Path], given: Floats | None, threads: int = 1
) -> tuple[Floats, Floats, Floats, int]:
    """Return the alphas, their path on all rows, their errors on each fold, and the index of the best."""
    whole = family(folds.whole)
    trained = [family(solution) for solution in folds.training]

    slopes: dict[float, Floats] = {}

    def errors_of(alphas: Floats) -> Floats:
        def outcome(fold: int | None) -> Floats:
            return whole(alphas) if fold is None else folds.errors(fold, trained[fold](alphas))

        on_all_rows, *errors = in_order(outcome, [None, *range(len(trained))], threads)
        slopes.update(zip(alphas.tolist(), on_all_rows, strict=True))
        return np.column_stack(errors)

    if given is None:
        alphas, errors = _extended(_first_grid(whole, trained), errors_of)
    else:
        alphas = given
        errors = errors_of(given)
    for each in (whole, *trained):
        each.warn()
    path = np.array([slopes[alpha] for alpha in alphas.tolist()])
    # Of two that do equally well, the larger wins.
    best = int(np.lexsort([-alphas, mean_score(errors)])[0])
    if given is not None:
        _warn_of_edge(given, float(given[best]), has_slopes=bool(path[best].any()))
    return alphas, path, errors, best


def _warn_of_edge(alphas: Floats, best: float, has_slopes: bool) -> None:
    smallest = best == alphas.min() and best > 0
    largest = best == alphas.max() and has_slopes
    if alphas.min() < alphas.max() and (smallest or largest):
        warn(
            Message(
                f"The best alpha, {best:g}, is the {'smallest' if smallest else 'largest'} in ",
                Keyword("alphas"),
                ", so a better one may lie beyond. Extend ",
                Keyword("alphas"),
                ", or leave it out for an automatic grid.",
            ),
            ConvergenceWarning,
        )


def _first_grid(whole: Path, trained: list[Path]) -> Floats:
    """Return log₁₀ of evenly falling alphas, over the range in which the fit changes."""
    top, bottom = whole.decades() if whole.varies else ANY_DECADES
    # The model without columns is a candidate only once it is that of every training set.
    top = max([top, *(path.decades()[0] for path in trained if path.varies)])
    top = float(np.clip(top, 3 - _RANGE, _RANGE))
    bottom = float(np.clip(bottom, -_RANGE, top - 3))
    return np.linspace(top, bottom, int(np.clip(_PER_DECADE * (top - bottom), _GRID, _MAX_GRID)))


def _extended(grid: Floats, errors_of: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Score a grid, extend it while the score still improves towards an end, and return alphas and errors."""
    errors = errors_of(10.0**grid)
    steps = (grid[0] - grid[1]) * np.arange(1, _EXTENSION + 1)
    for _ in range(_MAX_EXTENSIONS):
        score = mean_score(errors)
        if score[-1] == score.min() < score[-_PER_DECADE] * (1 - _FLAT):
            more = grid[-1] - steps
            at = len(grid)
        elif score[0] == score.min() < score[_PER_DECADE] * (1 - _FLAT):
            more = grid[0] + steps[::-1]
            at = 0
        else:
            break
        more = more[np.abs(more) <= _RANGE]
        if not len(more):
            break
        grid = np.insert(grid, at, more)
        errors = np.insert(errors, at, errors_of(10.0**more), axis=0)
    return 10.0**grid, errors
