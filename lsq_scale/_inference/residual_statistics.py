"""The further pass that gives a least-squares estimate its robust covariance and its diagnostics.

One pass is enough, unless a standard error rests on residuals or on distances from leverage 1 that are so
small that the rounding of the estimate shows in them. The estimate is then refined, and the pass repeated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Any

from .._backends import Block
from .._errors import AccuracyWarning, correct_digits, warn
from .._execution.merge import merge_all
from .._methods.choice import gram_else_qr
from .._model.covariance import Covariance, classical, noise_scale, residual_df
from .._model.estimate import Estimate
from .._model.instruments import Projection
from .._model.results import Diagnostics
from .._solvers.accuracy import EXACT_FIT, PASS_ROUNDOFF, RSS_GOAL
from .._sources.dataset import Dataset
from .._types import EPS, Floats
from .covariance.base import Robust, Sandwich
from .covariance.confined import with_confined
from .covariance.left_out import LeftOut, Suspects
from .diagnostics import Checks, Sums
from .residuals import ResidualModel

_ROWS_PER_LEVEL = 8  # fewer, and a table of sums by level would cost as much as the rows that it sums up
_LEVERAGE_ROUNDOFF = 32 * EPS  # calibrated: that of the row itself, and of the sums that it dominates


def residual_statistics(
    data: Dataset,
    estimate: Estimate,
    sandwich: Sandwich[Any] | None,
    diagnose: bool,
    to_powers: Floats | None = None,
    projection: Projection | None = None,
    names: Sequence[str] = (),
    endogenous: Sequence[str] = (),
) -> tuple[Covariance | None, Diagnostics | None]:
    """Return the covariance, which is the classical one without a sandwich; and perhaps the diagnostics.

    ``data`` gives the columns that the estimate was fitted on. For a polynomial those are a basis, and
    ``to_powers`` converts from it. With a ``projection`` they include instruments, and ``names`` are the
    estimate's own.
    """
    sandwich = sandwich and sandwich.prepared(data, estimate)
    min_rows = _ROWS_PER_LEVEL * data.log.levels if sandwich and sandwich.keys else 0

    left_out = None
    if sandwich is not None and data.absorbed is not None and estimate.rank:
        left_out = LeftOut.of(data.absorbed, sandwich.groups, estimate.moments.n)

    def read(model: ResidualModel) -> _Found:
        checks = Checks.of(model, estimate) if diagnose else None

        def attempt(squared: bool) -> _Found:
            work = _Reduction(
                model=model,
                sandwich=sandwich,
                left_out=left_out,
                checks=checks,
                squared=squared,
                min_rows=min_rows,
            )
            label = "Robust errors" if sandwich else "Diagnostics"
            matrix_free = squared and data.source.is_coded and not model.whitens
            sums: _Sums = data.reduce(work, add, label, min_rows=min_rows, matrix_free=matrix_free)
            diagnostics = None
            if checks is not None and sums.checks is not None:
                diagnostics = checks.diagnostics(sums.checks, estimate, data.schema.vector, to_powers)
            robust = sandwich.finish(model, sums.sandwich, estimate, data) if sandwich else None
            return _Found(robust=robust, suspects=sums.suspects, diagnostics=diagnostics)

        method = "auto" if model.suits_gram else "tsqr"
        return gram_else_qr(method, lambda reduction: attempt(squared=reduction == "gram"))

    model = replace(ResidualModel.of(estimate, projection), frequency=data.frequency)
    found = read(model)
    if sandwich is None or found.robust is None:
        return classical(estimate), found.diagnostics
    robust = found.robust
    from_coef, from_inverse = _errors(robust, model, estimate)
    if max(from_coef, from_inverse) > RSS_GOAL:
        found = read(model.refined(data, inverse_too=from_inverse > RSS_GOAL))
        assert found.robust is not None
        robust = found.robust
        # The residual of a row of high leverage is small by a factor √(1 - h).
        magnification = _signal(estimate) / min(robust.least_ratio, robust.least_gap**0.5)
        _warn_of_digits(PASS_ROUNDOFF[-1] * magnification, robust.covariance.kind)
    covariance = with_confined(
        robust.covariance, estimate, data.absorbed, names or data.schema.names, sandwich.groups, endogenous
    )
    if left_out is not None and found.suspects is not None:
        covariance = left_out.finish(model, found.suspects, covariance, estimate, data)
    return covariance, found.diagnostics


def _errors(robust: Robust, model: ResidualModel, estimate: Estimate) -> tuple[float, float]:
    """Return the relative errors that the coefficients and G may have left in the robust covariance.

    Errors of a given size count for more in a standard error that is small beside the classical one.
    """
    signal = _signal(estimate)
    if not signal:
        return 0.0, 0.0
    # HC3 divides the roundoff of a residual by 1 - h, also where that residual happens to be next to zero.
    of_one_row = EPS * signal / (robust.least_ratio * robust.least_gap)
    spread_out = (estimate.residual_error or 0.0) * robust.pooling / robust.least_ratio
    # An error of G turns the direction of a small standard error, which mostly adds to it in quadrature.
    turned = (model.inverse_factor_error / 10 + 64 * EPS) / robust.least_ratio
    of_gap = (model.inverse_factor_error + _LEVERAGE_ROUNDOFF) / robust.least_gap
    return max(of_one_row, spread_out), max(turned, of_gap)


def _signal(estimate: Estimate) -> float:
    """Return the norm of y over the noise, or 0 without any. A row of high leverage can be as long as y."""
    noisy = estimate.residual_norm > EXACT_FIT * estimate.total_norm
    if residual_df(estimate) <= 0 or not noisy.any():
        return 0.0
    return float((estimate.total_norm[noisy] / noise_scale(estimate)[noisy]).max())


def _warn_of_digits(error: float, kind: str) -> None:
    if error > RSS_GOAL:
        warn(
            f"The {kind} standard errors may have only {correct_digits(error)} correct digits: they rest on "
            "a residual that is too small beside y even for double-double arithmetic. Look for a wild value.",
            AccuracyWarning,
        )


@dataclass(frozen=True, kw_only=True)
class _Found:
    """The results of one read. What was not asked for is None."""

    robust: Robust | None
    suspects: Suspects | None
    diagnostics: Diagnostics | None


@dataclass(frozen=True, kw_only=True)
class _Sums:
    sandwich: Any
    suspects: Suspects | None
    checks: Sums | None

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(
            sandwich=merge_all([self.sandwich, other.sandwich], add),
            suspects=merge_all([self.suspects, other.suspects], add),
            checks=merge_all([self.checks, other.checks], add),
        )


@dataclass(frozen=True, kw_only=True)
class _Reduction:
    model: ResidualModel
    sandwich: Sandwich[Any] | None
    left_out: LeftOut | None
    checks: Checks | None
    squared: bool
    min_rows: int

    def __call__(self, block: Block) -> _Sums | None:
        vectors = 12 if self.checks else 4  # numbers held for each row and target
        rows = self.model.span_rows(block, block.k * vectors, self.min_rows)
        return merge_all(map(self._of_span, block.split(rows)), add)

    def _of_span(self, span: Block) -> _Sums:
        rows = self.model.rows(span)
        return _Sums(
            sandwich=self.sandwich.reduce(self.model, rows, self.squared) if self.sandwich else None,
            suspects=self.left_out.reduce(self.model, rows) if self.left_out else None,
            checks=self.checks.reduce(self.model, rows, self.squared) if self.checks else None,
        )
