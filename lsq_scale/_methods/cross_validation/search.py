"""The search for the alpha that validates best."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._errors import ConvergenceWarning, warn
from ..._execution.threads import in_order
from ..._messages import Keyword, Message
from ..._solvers.paths import ANY_DECADES, Path
from ..._solvers.solution import AssessedSolution
from ..._types import Floats, Ints
from .held_out import HeldOut, refined_path
from .training import Folds, mean_score, pooled

_GRID = 100
_PER_DECADE = 8  # where a grid of the usual size would have fewer
_MAX_GRID = 400
_EXTENSION = 24
_MAX_EXTENSIONS = 40
_FLAT = 1e-6
"""The relative change of the score, over a few candidates, that is worth no more of them. A much finer one
would follow rounding, which beside dependent columns grows as 1/α."""
_RANGE = 300  # alphas stay between 1e-300 and 1e300


Outcome = Callable[[Floats], tuple[Floats, Floats]]
"""From alphas to their slopes on all rows, and their errors, of shape (c, folds, m). Each of the m scores
gets an alpha of its own: there is one for all targets, or one for each."""


@dataclass(frozen=True)
class Search:
    alphas: Floats
    path: Floats
    errors: Floats
    best: Ints
    """The index of the best alpha, for each score."""


def search(
    folds: Folds, family: Callable[[AssessedSolution], Path], given: Floats | None, threads: int = 1
) -> tuple[Floats, Floats, Floats, int]:
    """Return the alphas, their path on all rows, their errors on each fold, and the index of the best.

    With several threads, the caller holds BLAS to one.
    """
    whole = family(folds.whole)
    trained = [family(solution) for solution in folds.training]
    for each in trained:
        # All solutions predict a fold alike, unless its rows break a dependence.
        each.ties_matter &= len(each.plain.system.rank.independent) < len(folds.whole.system.rank.independent)

    held_out = HeldOut(folds)

    def outcome(alphas: Floats) -> tuple[Floats, Floats]:
        with closing(in_order(lambda each: each(alphas), [whole, *trained], threads)) as paths:
            path = next(paths)
            errors = [held_out.errors_of(f, trained[f], alphas, slopes) for f, slopes in enumerate(paths)]
        return path, pooled(np.stack(errors, axis=1))[..., None]

    found = choose(partial(decades_of_all, whole, trained), outcome, given)
    path = refined_path(whole, folds.data, found.alphas, found.path)
    for each in (whole, *trained):
        each.warn()
    held_out.warn()
    return found.alphas, path, found.errors[..., 0], int(found.best[0])


def choose(decades: Callable[[], tuple[float, float]], outcome: Outcome, given: Floats | None) -> Search:
    """Score the given alphas, or a grid that starts from some decades."""
    if given is None:
        alphas, path, errors = _extended(_first_grid(*decades()), outcome)
    else:
        alphas = given
        path, errors = outcome(given)
    # Of two that do equally well, the larger wins.
    falling = np.argsort(-alphas, stable=True)
    scores = mean_score(errors)[falling]
    best = falling[np.where(np.isnan(scores), np.inf, scores).argmin(axis=0)]
    return Search(alphas=alphas, path=path, errors=errors, best=best)


def warn_of_edges(given: Floats | None, path: Floats, best: Ints | int) -> None:
    """Warn if the best of the user's own candidates is at an end, for any score."""
    if given is None:
        return
    for index in np.unique(best):
        slopes = path[index] if np.size(best) == 1 else path[index][:, best == index]
        _warn_of_edge(given, float(given[index]), has_slopes=bool(slopes.any()))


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


def decades_of_all(whole: Path, trained: Sequence[Path]) -> tuple[float, float]:
    """Return log₁₀ of the alphas between which the fit changes."""
    top, bottom = whole.decades() if whole.varies else ANY_DECADES
    # The model without columns is a candidate only once it is that of every training set.
    return max([top, *(path.decades()[0] for path in trained if path.varies)]), bottom


def _first_grid(top: float, bottom: float) -> Floats:
    """Return log₁₀ of evenly falling alphas."""
    top = float(np.clip(top, 3 - _RANGE, _RANGE))
    bottom = float(np.clip(bottom, -_RANGE, top - 3))
    return np.linspace(top, bottom, int(np.clip(_PER_DECADE * (top - bottom), _GRID, _MAX_GRID)))


def _extended(grid: Floats, outcome: Outcome) -> tuple[Floats, Floats, Floats]:
    """Score a grid, and extend it while a score still improves towards an end. Return it and its outcome."""
    path, errors = outcome(10.0**grid)
    steps = (grid[0] - grid[1]) * np.arange(1, _EXTENSION + 1)
    for _ in range(_MAX_EXTENSIONS):
        score = mean_score(errors)
        least = score.min(axis=0)
        below = (grid[-1] - steps)[grid[-1] - steps >= -_RANGE]
        above = (grid[0] + steps[::-1])[grid[0] + steps[::-1] <= _RANGE]
        if len(below) and ((score[-1] == least) & (least < score[-_PER_DECADE] * (1 - _FLAT))).any():
            more = below
            at = len(grid)
        elif len(above) and ((score[0] == least) & (least < score[_PER_DECADE] * (1 - _FLAT))).any():
            more = above
            at = 0
        else:
            break
        more_path, more_errors = outcome(10.0**more)
        grid = np.insert(grid, at, more)
        path = np.insert(path, at, more_path, axis=0)
        errors = np.insert(errors, at, more_errors, axis=0)
    return 10.0**grid, path, errors
