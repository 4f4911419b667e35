"""Polynomials in one column: least squares on a Newton basis, whose first m columns are the degree m."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._errors import AccuracyWarning, RankWarning, listing, warn
from ..._model.estimate import Estimate
from ..._model.factor import RFactor
from ..._model.linear import LinearModel
from ..._numerics.double import Double
from ..._solvers.accuracy import GOAL
from ..._sources.dataset import Dataset
from ..._types import Floats, Ints
from ..cross_validation.training import Folds, least_squares
from ..direct import AssessedSolution, finish
from .basis import Basis

MAX_DEGREE = 100


def expanded(data: Dataset, basis: Basis, exactly: bool = False) -> Dataset:
    """Return the data with the columns of the basis in place of x."""
    schema = replace(data.schema, names=basis.names(data.schema.names[0]))
    return data.transformed(partial(basis.expand, exactly=exactly), schema)


def up_to(factor: RFactor, degree: int, intercept: bool) -> AssessedSolution:
    """Solve for the given degree, or for the highest below it that the values of x determine."""
    # Column k comes from k products in float64.
    steps = np.r_[1 : factor.p + 1, np.zeros(factor.R.shape[1] - factor.p)]
    factor = replace(factor, qr_noise=np.hypot(factor.qr_noise, steps * factor.raw_norms()))
    while True:
        attempt = AssessedSolution.of(factor.columns(np.arange(degree)), intercept)
        rank = len(attempt.system.rank.independent)
        if rank == degree:
            return attempt
        degree = rank


def solve_polynomial(data: Dataset, basis: Basis, factor: RFactor, refinement: bool | str) -> Estimate:
    """Fit in the basis, from a factor of its columns and perhaps more, to 11 digits in plain powers."""
    attempt = up_to(factor, basis.degree, data.intercept)
    used = replace(basis, degree=attempt.system.scaled.p)
    if refinement == "auto" and _conversion_cancels(attempt, used):
        refinement = True
    exact = expanded(data, used, exactly=True)
    estimate = finish(attempt, exact.schema.names, exact, refinement)
    plain = np.abs(used.parameters(estimate.line))
    if plain.max() == np.inf or estimate.line.slopes[-1:, plain[-1] < 1e-308].any():
        warn(
            "In plain powers of x, a coefficient exceeds 1e308 or is below 1e-308, and is lost. predict and "
            "polynomial are not affected. Measure x from a nearer origin, in a unit like its range.",
            AccuracyWarning,
        )
    if used.degree == basis.degree:
        return estimate
    warn(
        f"x has too few values that differ by more than rounding for degree {basis.degree}. This is the fit "
        f"of degree {used.degree}: {listing(basis.names(data.schema.names[0])[used.degree :])} get 0, and "
        "the standard errors are NaN. Lower the degree.",
        RankWarning,
    )
    return _padded(estimate, factor.columns(np.arange(basis.degree)))


def _conversion_cancels(attempt: AssessedSolution, basis: Basis) -> bool:
    """Tell whether errors that are harmless in the basis would cost a plain coefficient its 11 digits."""
    system, accuracy, p = attempt.system, attempt.accuracy, basis.degree
    scaled, line = system.scaled, _line(attempt)
    units = scaled.exponent[p:] - np.r_[0, scaled.exponent[:p]][:, None]
    # As in `Accuracy.relative`, a coefficient whose effect is lost in the residual is measured against that.
    errors, lost = accuracy.of_factor(system.coef, system.rss), accuracy.spread * np.sqrt(system.rss) / 16
    with np.errstate(over="ignore", invalid="ignore"):
        errors, lost = (np.abs(basis.to_powers()) @ np.ldexp(a, units) for a in (errors, lost))
        return bool((errors > GOAL * np.maximum(np.abs(basis.parameters(line)), lost)).any())


def _line(attempt: AssessedSolution) -> LinearModel:
    system = attempt.system
    return system.scaled.estimate(system.coef, system.rss, system.scaled.p, system.rank).line


def _padded(estimate: Estimate, factor: RFactor) -> Estimate:
    """Give an estimate zeros for the further columns of a factor. Any multiple of those would fit as well."""
    line, extra = estimate.line, factor.p - estimate.line.p
    assert estimate.root is not None
    hi, lo, root = (np.pad(a, ((0, extra), (0, 0))) for a in (line.coef.hi, line.coef.lo, estimate.root))
    return replace(
        estimate,
        line=LinearModel(np.insert(line.shift, line.p, np.zeros(extra)), Double(hi, lo)),
        moments=factor.moments,
        condition=np.inf,
        root=root,
        identified=np.zeros(1 + factor.p, dtype=bool),
    )


@dataclass(frozen=True)
class Degrees:
    """How each degree does, from the folds of the highest."""

    path: Floats
    """Shape (c, highest degree, k), in plain powers."""
    errors: Floats

    @staticmethod
    def of(folds: Folds, basis: Basis, degrees: Ints) -> "Degrees":
        def attempts(of: AssessedSolution) -> list[AssessedSolution]:
            return [up_to(of.system.scaled.factor, degree, basis.intercept) for degree in degrees.tolist()]

        def stacked(slopes: list[Floats]) -> Floats:
            return np.stack([np.pad(each, ((0, basis.degree - len(each)), (0, 0))) for each in slopes])

        errors = [
            folds.errors(fold, stacked([least_squares(each) for each in attempts(attempt)]))
            for fold, attempt in enumerate(folds.training)
        ]
        lines = map(_line, attempts(folds.whole))
        path = stacked([replace(basis, degree=line.p).parameters(line)[1:] for line in lines])
        return Degrees(path, np.column_stack(errors))
