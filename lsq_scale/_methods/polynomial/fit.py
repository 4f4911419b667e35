"""Polynomials in one column: least squares on a Newton basis, whose first m columns are the degree m."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._errors import AccuracyWarning, RankWarning, listing, warn
from ..._model.estimate import Estimate
from ..._model.factor import RFactor
from ..._model.linear import LinearModel
from ..._numerics.double import Double
from ..._solvers.accuracy import GOAL
from ..._solvers.ols import least_squares
from ..._solvers.solution import AssessedSolution
from ..._sources.dataset import Dataset
from ..._types import Floats
from ..direct import complete
from .basis import Basis

MAX_DEGREE = 100


def expanded(data: Dataset, basis: Basis, exactly: bool = False) -> Dataset:
    """Return the data with the columns of the basis in place of x."""
    schema = replace(data.schema, names=basis.names(data.schema.names[0]))
    return data.transformed(partial(basis.expand, exactly=exactly), schema)


def up_to(factor: RFactor, degree: int, intercept: bool) -> AssessedSolution:
    """Solve for the given degree, or for the highest below it that the values of x determine."""
    # Column k comes from k products in float64, and so has k roundings before any factorisation.
    steps = np.r_[1 : factor.p + 1, np.zeros(factor.R.shape[1] - factor.p)]
    factor = replace(factor, qr_noise=np.hypot(factor.qr_noise, steps * factor.raw_norms()))
    while True:
        solution = least_squares(factor.columns(np.arange(degree)), intercept)
        rank = len(solution.system.rank.independent)
        if rank == degree:
            return solution
        degree = rank


def solve_polynomial(data: Dataset, basis: Basis, factor: RFactor, refinement: bool | str) -> Estimate:
    """Fit in the basis, from a factor of its columns and perhaps more, to 11 digits in plain powers."""
    solution = up_to(factor, basis.degree, data.intercept)
    used = replace(basis, degree=solution.scaled.p)
    if refinement == "auto" and conversion_cancels(solution, used):
        refinement = True
    estimate = complete(solution, expanded(data, used, exactly=True), refinement)
    plain = np.abs(used.parameters(estimate.linear))
    if plain.max() == np.inf or estimate.linear.slopes[-1:, plain[-1] < 1e-308].any():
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


def conversion_cancels(solution: AssessedSolution, basis: Basis, goal: float = GOAL) -> bool:
    """Tell whether errors that are harmless in the basis would cost a plain coefficient its digits."""
    scaled = solution.scaled
    plain = np.abs(basis.parameters(solution.linear))
    # As in `Accuracy.relative`, a coefficient whose effect is lost in the residual is measured against that.
    lost = solution.accuracy.spread * np.sqrt(solution.rss) / 16
    conversion = np.abs(basis.to_powers())
    with np.errstate(over="ignore", invalid="ignore"):
        errors = conversion @ np.ldexp(solution.errors(), scaled.coef_exponent())
        yardstick = np.maximum(plain, conversion @ np.ldexp(lost, scaled.coef_exponent()))
        return bool((errors > goal * yardstick).any())


def with_rows(matrix: Floats, rows: int) -> Floats:
    """Append rows of zeros, up to so many in all."""
    return np.pad(matrix, ((0, rows - len(matrix)), (0, 0)))


def with_columns(linear: LinearModel, p: int) -> LinearModel:
    """Append columns with a coefficient of zero, up to so many in all."""
    return LinearModel(
        shift=np.insert(linear.shift, linear.p, np.zeros(p - linear.p)),
        coef=Double(with_rows(linear.coef.hi, 1 + p), with_rows(linear.coef.lo, 1 + p)),
    )


def _padded(estimate: Estimate, factor: RFactor) -> Estimate:
    """Give an estimate zeros for the further columns of a factor. Any multiple of those would fit as well."""
    assert estimate.inverse_factor is not None
    low = estimate.inverse_factor_low
    linear = estimate.linear
    rows = 1 + factor.p
    return estimate.changed(
        linear=with_columns(linear, factor.p),
        moments=factor.moments,
        condition=np.inf,
        inverse_factor=with_rows(estimate.inverse_factor, rows),
        inverse_factor_low=None if low is None else with_rows(low, rows),
        constant=None if estimate.constant is None else np.pad(estimate.constant, (0, factor.p - linear.p)),
        identified=np.zeros(rows, dtype=bool),
    )
