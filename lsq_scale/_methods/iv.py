"""Two-stage least squares: one read for the factor of all the columns, and more where the digits need it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._backends import Block, backend_of
from .._errors import listing
from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._model.instruments import Projection, Roles
from .._model.linear import LinearModel
from .._numerics.double import Double, led_by
from .._reductions.residual_products import Directions, residual_pass
from .._solvers.accuracy import PASS_ROUNDOFF
from .._solvers.iv import NotIdentified, TwoStage, two_stage
from .._solvers.ols import Unpenalised
from .._sources.dataset import Dataset
from .._sources.origins import moved_exact
from .._types import Floats, Ints
from .choice import TooFewDigits
from .direct import first_solution, refine_as_asked

_HOPELESS = 0.1
"""An inverse factor with this error is too far off to be corrected."""


@dataclass(frozen=True, kw_only=True)
class Stages:
    """The estimates of both stages, in the user's units."""

    roles: Roles
    second: Estimate
    """Of the regressors alone."""
    projection: Projection
    first: Estimate
    """Of the `first_data`: all the columns, with the endogenous ones as targets."""
    first_data: Dataset
    used: Ints
    """The instruments in that."""
    explained: Floats
    """The share of each target's rss that the instruments explain."""


def solve_iv(data: Dataset, roles_of: Callable[[], Roles], method: str, refinement: bool | str) -> Stages:
    """``roles_of`` is called after the first read, which may have to find the levels of categories."""

    def solver(factor: RFactor, intercept: bool) -> TwoStage:
        try:
            return two_stage(factor, intercept, roles_of())
        except NotIdentified as cause:
            if method == "auto" and factor.method == "gram":
                raise TooFewDigits from None
            raise _not_identified(cause, data.schema.names) from None

    solution = first_solution(data, method, solver, may_refine=bool(refinement))
    assert isinstance(solution, TwoStage)
    both = data.transformed(_AsTargets(solution.roles.endogenous, keeps_y=True))
    may_refine = bool(refinement) and data.source.rereadable
    corrects_inverses = (
        may_refine and solution.has_rough_inverses and solution.inverse_factor_error < _HOPELESS
    )
    solution = refine_as_asked(solution, both, corrects_inverses or refinement)
    assert isinstance(solution, TwoStage)
    if corrects_inverses:
        scaled = solution.scaled
        slices = len(PASS_ROUNDOFF) - 1
        directions = Directions(solution.inverse_columns(), slices)
        found = residual_pass(both, scaled.exponent, scaled.mean.hi, solution.coef, slices, directions)
        assert found.images is not None
        solution = solution.with_inverses(found.products, found.images)
    solution.warn(data.schema.names)
    return _stages(solution, data)


def _not_identified(cause: NotIdentified, names: tuple[str, ...]) -> ValueError:
    reason = "given the other regressors, they explain nothing of it, or the same of several"
    if len(cause.unused):
        unused = listing([names[j] for j in cause.unused])
        reason = f"{unused} can be left out, adding nothing to the other columns and any fixed effects"
    return ValueError(
        f"There are too few instruments for {listing([names[j] for j in cause.endogenous])}: {reason}. "
        "Each endogenous column needs an instrument of its own that moves it."
    )


@dataclass(frozen=True)
class _AsTargets:
    """The step that copies some columns of X into the targets: after y, or in its place."""

    columns: Ints
    keeps_y: bool

    def __call__(self, block: Block) -> Block:
        backend = backend_of(block)
        picks = np.zeros((1 + block.p, len(self.columns)))
        picks[1 + self.columns, np.arange(len(self.columns))] = 1.0
        # A product with ones and zeros is exact, and every kind of X has one.
        y = backend.predict(block.with_targets(), np.zeros(block.p), picks)
        if self.keeps_y:
            y = backend.xp.concat([backend.as_float64(block.y), y], axis=1)
        both = np.append(np.arange(block.p + block.k * self.keeps_y), self.columns)
        origin = None if block.origin is None else block.origin[both]
        y_low = None
        if block.low is not None:
            own = backend.xp.zeros_like(y[:, : block.k]) if block.y_low is None else block.y_low
            y_low = backend.xp.take(block.low, backend.from_host(self.columns, y), axis=1)
            y_low = backend.xp.concat([own, y_low], axis=1) if self.keeps_y else y_low
        return replace(block, y=y, origin=origin, y_low=y_low, exact=moved_exact(block, both))


def _stages(solution: TwoStage, data: Dataset) -> Stages:
    scaled = solution.scaled
    roles = solution.roles
    p = scaled.p
    k = solution.k
    down = -led_by(0, scaled.exponent[:p])[:, None]
    G = solution.fitted_inverse()
    rss = solution.rss[:k]
    return Stages(
        roles=roles,
        second=_part(solution, roles.regressors, np.arange(k)),
        projection=Projection(
            regressors=roles.regressors,
            shift=np.ldexp(scaled.mean.hi[:p], scaled.exponent[:p]),
            inverse_factor=G.ldexp(down) if isinstance(G, Double) else np.ldexp(G, down),
            condition=max(solution.accuracy.fitted_length, solution.first.rank.condition.value),
        ),
        first=_part(solution.first_stage(), np.arange(p), np.arange(k, len(solution.rss))),
        first_data=data.transformed(_AsTargets(roles.endogenous, keeps_y=False)),
        used=solution.used,
        explained=np.divide(solution.excess**2, rss, out=np.full(k, np.nan), where=rss > 0),
    )


def _part(solution: Unpenalised, columns: Ints, targets: Ints) -> Estimate:
    """Return the estimate of some targets, on the columns that have coefficients."""
    whole = solution.estimate()
    assert whole.inverse_factor is not None and whole.identified is not None
    p = whole.linear.p
    rows = led_by(0, 1 + columns)
    both = np.append(columns, p + targets)
    places = np.zeros(p, dtype=np.int64)
    places[columns] = np.arange(len(columns))
    relations = whole.relations
    if relations is not None:
        relations = replace(
            relations, independent=places[relations.independent], dependent=places[relations.dependent]
        )
    return whole.changed(
        linear=LinearModel(shift=whole.linear.shift[both], coef=whole.linear.coef[rows][:, targets]),
        moments=whole.moments.of_columns(whole.moments.mean[both], columns),
        residual_norm=whole.residual_norm[targets],
        total_norm=whole.total_norm[targets],
        inverse_factor=whole.inverse_factor[rows],
        inverse_factor_low=None if whole.inverse_factor_low is None else whole.inverse_factor_low[rows],
        residual_error=float(solution.residual_errors()[targets].max()),
        identified=whole.identified[rows],
        relations=relations,
        centred_norm=None if whole.centred_norm is None else whole.centred_norm[targets],
        constant=None if whole.constant is None else whole.constant[columns],
    )
