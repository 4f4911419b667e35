"""Iterative refinement: read the residuals' products beyond float64, let the solution correct itself, repeat.

For least squares a step is b ← b + H⁻¹(XᵀWr - Λ²b). H⁻¹ comes from the factor, so a step leaves the share
`Accuracy.contraction` of the error. Besides that, it leaves the rounding of its own pass.

Where the standard errors need it, the first read corrects the inverse factor too.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._numerics.double import Double
from .._numerics.tolerances import all_true
from .._reductions.residual_products import Directions, residual_pass
from .._solvers.accuracy import GOAL, PASS_ROUNDOFF, RSS_GOAL
from .._solvers.solution import AssessedSolution, Correction
from .._sources.dataset import Dataset
from .._types import EPS, Floats

_MAX_STEPS = 8
_MAX_SLICES = len(PASS_ROUNDOFF) - 1

LAST_DIGIT = EPS / 16
"""The relative error of a coefficient that has every digit. It is at most an eighth of the spacing of floats,
so the coefficient is usually the float nearest to the exact one, and otherwise its neighbour."""

_ELEVEN_DIGITS = GOAL / 4
"""Refinement goes a little past the promise, since its own errors are estimates."""


def refine(data: Dataset, solution: AssessedSolution, fully: bool) -> AssessedSolution:
    """Read the data until 11 digits are safe or, ``fully``, all of them; or until no step helps."""
    solution = solution.prepared(partial(_images, data, solution), fully)
    scaled = solution.scaled
    least_slices = max(solution.least_slices, int(fully))
    previous = np.inf
    inverse = solution.rough_inverse()
    for _ in range(_MAX_STEPS):
        slices = _cheapest_pass(solution, least_slices, fully)
        directions = None
        if inverse is not None:
            directions = Directions(inverse.directions, inverse.slices, rounded=True)
        found = residual_pass(data, scaled.exponent, scaled.mean.hi, solution.coef, slices, directions)
        if inverse is not None and found.images is not None:
            solution = solution.with_inverse(inverse.corrected(found.images))
            inverse = None
        correction = solution.corrected(found.products, found.rss)
        solution = correction.solution

        accuracy = solution.accuracy
        rounding = accuracy.of_pass(solution.coef, solution.rss, slices)
        remaining = accuracy.spread * (correction.length * min(accuracy.contraction, 1.0))
        if _has_rss(correction, slices, fully) and _has_digits(solution, remaining, rounding, fully):
            break
        length = correction.length.max()
        if length > previous / 2:
            # The steps no longer shrink, so they show the error better than the estimate does.
            remaining = np.maximum(remaining, np.abs(correction.step))
            break
        # Only steps of the finest kind are compared. A pass that was not the end calls for a finer one.
        previous = length if slices == _MAX_SLICES else np.inf
        least_slices = slices + 1
    return replace(solution.finished(), refined_errors=remaining + rounding)


def _images(data: Dataset, solution: AssessedSolution, coef: Double) -> Double:
    """Return AᵀWA·coef in the finest arithmetic."""
    scaled = solution.scaled
    directions = Directions(coef, _MAX_SLICES)
    found = residual_pass(data, scaled.exponent, scaled.mean.hi, solution.coef, 0, directions)
    assert found.images is not None
    return found.images.products


def _cheapest_pass(solution: AssessedSolution, least_slices: int, fully: bool) -> int:
    """Return the fewest slices whose rounding does not stand in the way."""
    accuracy = solution.accuracy
    # An rss that is no larger than its own error may be as small as any.
    if solution.rss_errors.max() < 0.5:
        for slices in range(least_slices, _MAX_SLICES):
            rounding = accuracy.of_pass(solution.coef, solution.rss, slices)
            if _keeps_rss(solution, slices) and _has_digits(solution, rounding, 0.0, fully):
                return slices
    return _MAX_SLICES


def _has_digits(solution: AssessedSolution, errors: Floats, rounding: Floats | float, fully: bool) -> bool:
    """Tell whether errors are small enough. None need be below the ``rounding`` of another pass."""
    accuracy = solution.accuracy
    if not fully:
        return accuracy.within(_ELEVEN_DIGITS, errors + rounding, solution.coef, solution.rss)
    allowed = np.maximum(LAST_DIGIT * accuracy.values(solution.coef), rounding)
    return all_true(errors <= allowed)


def _keeps_rss(solution: AssessedSolution, slices: int) -> bool:
    """Tell whether the rounding of a pass leaves rss its digits, as far as any pass does."""
    errors = solution.accuracy.of_pass_rss(solution.coef, solution.rss, slices)
    return slices == _MAX_SLICES or bool(errors.max() <= RSS_GOAL)


def _has_rss(correction: Correction, slices: int, fully: bool) -> bool:
    solution = correction.solution
    accuracy = solution.accuracy
    # rss is a difference, which has its own digits only once the step is small beside the residual.
    error = np.abs(correction.fall) * max(accuracy.contraction, EPS)
    if fully:
        settled = error <= EPS * np.maximum(solution.rss, PASS_ROUNDOFF[slices] ** 2)
    else:
        settled = (error <= GOAL * solution.rss) | accuracy.is_zero(solution.coef, solution.rss + error)
    return all_true(settled) and _keeps_rss(solution, slices)
