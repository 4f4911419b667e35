"""The direct methods: choosing between XᵀX and QR, refining, and saying what cannot be promised."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from .._errors import AccuracyWarning, RankWarning, constant_columns, correct_digits, listing, warn
from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._numerics.norms import norms
from .._reductions.passes import reduce_to_factor
from .._solvers.accuracy import GOAL, RSS_GOAL, Accuracy
from .._solvers.system import TriangularSystem
from .._sources.dataset import Dataset
from .._types import EPS, Floats
from .refine import Solution, refine, unrefined

SMALL = 100_000
"""Data with at most so many values is always refined to the last digit."""

_GRAM_CONDITION = 2_000.0  # past this, standard errors from a Gram matrix have under 9 digits
_GRAM_LIMIT = 1e-6  # the contraction past which a Gram matrix is refused even when asked for

Penalty = Callable[[RFactor], Floats | None]
"""Gives the diagonal of Λ, or None for plain least squares."""


def no_penalty(factor: RFactor) -> None:
    return None


@dataclass(frozen=True)
class AssessedSolution:
    """A factor's solution, and what it is worth."""

    system: TriangularSystem
    accuracy: Accuracy

    @staticmethod
    def of(factor: RFactor, intercept: bool, penalty: Penalty = no_penalty) -> "AssessedSolution":
        system = TriangularSystem.of(factor, intercept, penalty(factor))
        return AssessedSolution(system, Accuracy(system))

    @cached_property
    def solution(self) -> Solution:
        return unrefined(self.system, self.accuracy)

    @cached_property
    def rss_error(self) -> float:
        return self.accuracy.of_rss(self.system.coef, self.system.rss)

    @property
    def usable(self) -> bool:
        """Whether the factor can decide the rank, and make refinement converge."""
        scaled, rank = self.system.scaled, self.system.rank
        if scaled.factor.method == "tsqr":
            return True
        # A dependence can be trusted only among columns that no rounded product has touched.
        doubted = ~rank.identified(scaled.p)
        exact = scaled.gram_noise[: scaled.p][doubted] <= 16 * EPS * scaled.raw[doubted]
        return bool(exact.all()) and self.accuracy.gram_contraction <= _GRAM_LIMIT

    @property
    def sound(self) -> bool:
        """Whether the factor is good enough for standard errors too."""
        mild = self.system.rank.condition <= _GRAM_CONDITION or self.accuracy.gram_contraction <= GOAL
        return mild and self.usable

    @property
    def final(self) -> bool:
        """Whether the solution and its rss have their digits without another read."""
        return self.sound and self.solution.error <= GOAL and self.rss_error <= RSS_GOAL


def check_method(method: str) -> None:
    if method not in ("auto", "gram", "tsqr"):
        raise ValueError(f'method must be "auto", "gram" or "tsqr", not {method!r}.')


def check_refine(data: Dataset, refinement: bool | str) -> None:
    if not (isinstance(refinement, bool | np.bool_) or refinement == "auto"):
        raise ValueError(f'refine must be "auto", True or False, not {refinement!r}.')
    if refinement and refinement != "auto":
        data.require_rereadable("refine=True")


def first_method(data: Dataset, method: str) -> str:
    """Return the reduction to begin with. XᵀX is skipped where it must fail, or QR could not follow it."""
    check_method(method)
    if method != "auto":
        return method
    rows = data.source.n_rows
    return "gram" if data.source.rereadable and (rows is None or rows > len(data.schema.names)) else "tsqr"


def accurate_factor(data: Dataset, method: str) -> RFactor:
    """Return a factor that can be solved to 11 digits without the data, if any can."""
    factor = reduce_to_factor(data, first_method(data, method))
    if factor.method == "gram":
        attempt = AssessedSolution.of(factor, data.intercept)
        if method == "gram" and not attempt.usable:
            raise _gram_refused(attempt)
        if method == "auto" and not attempt.final:
            return reduce_to_factor(data, "tsqr")
    return factor


def solve_data(data: Dataset, method: str, refinement: bool | str, penalty: Penalty = no_penalty) -> Estimate:
    """Fit with as few reads as the promised digits allow."""
    check_refine(data, refinement)
    attempt = AssessedSolution.of(reduce_to_factor(data, first_method(data, method)), data.intercept, penalty)
    if method == "auto" and attempt.system.scaled.factor.method == "gram":
        if not (attempt.sound if refinement else attempt.final):
            attempt = AssessedSolution.of(reduce_to_factor(data, "tsqr"), data.intercept, penalty)
    elif not attempt.usable:
        raise _gram_refused(attempt)
    return finish(attempt, data.schema.names, data, refinement)


def solve_factor(
    factor: RFactor, intercept: bool, names: tuple[str, ...], penalty: Penalty = no_penalty
) -> Estimate:
    """Fit from a factor alone."""
    attempt = AssessedSolution.of(factor, intercept, penalty)
    if not attempt.usable:
        raise _gram_refused(attempt)
    return finish(attempt, names, None, False)


def finish(
    attempt: AssessedSolution, names: tuple[str, ...], data: Dataset | None, refinement: bool | str
) -> Estimate:
    """Refine a usable attempt if there is need and the data can be read again, and issue its warnings."""
    system, scaled = attempt.system, attempt.system.scaled
    fully = refinement != "auto" or scaled.factor.moments.n * scaled.R.shape[1] <= SMALL
    if (
        data is not None
        and data.source.rereadable
        and refinement
        and (fully or attempt.solution.error > GOAL or attempt.rss_error > RSS_GOAL)
    ):
        solution = refine(data, system, attempt.accuracy, fully)
        _warn_of_digits(attempt, solution.error, 0.0, refined=True)
    else:
        solution = attempt.solution
        _warn_of_digits(attempt, solution.error, attempt.rss_error, refined=False)
    _warn_of_rank(system, names)
    _warn_of_narrow_types(system, names)

    rank = len(system.rank.independent)
    if system.penalty is not None:
        # The trace of the hat matrix is the rank less ‖ΛG‖².
        shrunk = float(np.sum((system.penalty[:, None] * system.root) ** 2))
        return scaled.estimate(solution.coef, solution.rss, max(rank - shrunk, 0.0), scaled.rank())
    estimate = scaled.estimate(solution.coef, solution.rss, rank, system.rank)
    return replace(estimate, root=system.line_root(), identified=system.identified())


def _gram_refused(attempt: AssessedSolution) -> ValueError:
    return ValueError(
        "XᵀX cannot solve this problem: its columns are dependent, or nearly so (condition number "
        f'{attempt.system.rank.condition:.1e}). Read the data with method="tsqr".'
    )


def _warn_of_rank(system: TriangularSystem, names: tuple[str, ...]) -> None:
    rank, findings = system.rank, []
    if len(rank.constant):
        findings.append(constant_columns([names[j] for j in rank.constant], system.scaled.intercept))
    if len(rank.dependent):
        tied = np.setdiff1d(np.flatnonzero(~rank.identified(len(names))), rank.constant)
        findings.append(
            f"These columns depend on each other: {listing([names[j] for j in tied])}. They get the solution "
            f"of minimum norm; leave out {len(rank.dependent):,} of them to identify the rest."
        )
    if findings:
        lead = f"X has rank {len(rank.independent):,} for {len(names):,} columns."
        warn(" ".join([lead, *findings, "Their standard errors are NaN."]), RankWarning)


def _warn_of_narrow_types(system: TriangularSystem, names: tuple[str, ...]) -> None:
    """Warn of a direction that the input's own rounding could have made."""
    scaled, used = system.scaled, system.rank.independent
    resolution = scaled.factor.moments.resolution[used]
    if not (resolution > EPS).any():
        return
    rounding = 4 * np.where(resolution > EPS, resolution, 0.0) * scaled.raw[used]
    exposure = rounding[:, None] * system.root[used]
    if np.linalg.norm(exposure) > 1 and scipy.linalg.svdvals(exposure)[0] > 1:
        share = norms(exposure, 1)
        culprits = [names[j] for j in used[share > share.max() / 4]]
        warn(
            f"What sets {listing(culprits)} apart from the other columns, or from a constant, is no larger "
            f"than the rounding of the input's type (eps {resolution.max():.0e}). The fit is right for the "
            "values as given; store the data as float64 if they were rounded.",
            AccuracyWarning,
        )


def _warn_of_digits(attempt: AssessedSolution, error: float, rss_error: float, refined: bool) -> None:
    condition = attempt.system.rank.condition
    remedy = 'Refinement mends it: fit data that can be read again, with refine="auto".'
    if error > GOAL:
        if refined:
            remedy = "Refinement could not mend it: leave out a column that nearly depends on others."
        warn(
            f"The coefficients may have only {correct_digits(error)} correct digits "
            f"(condition number {condition:.1e}). {remedy}",
            AccuracyWarning,
        )
    elif rss_error > RSS_GOAL or (not attempt.sound and attempt.system.penalty is None):
        digits = correct_digits(max(rss_error, attempt.accuracy.gram_contraction))
        if attempt.system.scaled.factor.method == "gram":
            remedy = 'They come from XᵀX: use method="tsqr".'
        warn(f"rss or the standard errors may have only {digits} correct digits. {remedy}", AccuracyWarning)
