"""How each degree does on the held-out folds.

The basis of all rows serves most training sets. It is ill-conditioned on one that covers only a part of the
range, as when the fold holds an extreme point. Such a set gets a basis of its own, in further reads.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._backends import Block, backend_of
from ..._solvers.paths import Residuals
from ..._solvers.solution import AssessedSolution
from ..._sources.dataset import Dataset
from ..._types import Floats, Ints
from ..cross_validation.folds import Plan
from ..cross_validation.held_out import HeldOut, warn_of_small_errors
from ..cross_validation.training import Folds, check_unpenalised, pooled, warn_if_rough
from .basis import Basis
from .fit import expanded, up_to, with_rows
from .leja import training_points

_ROUGH = 1e-8  # the estimated error of a training set's fit past which it gets another basis
_CEILING = 1e200  # for a column outside the range of its basis
_OVERFLOWS = 1e170  # a held-out column of this size may have met the ceiling; its square overflows


def errors_of_degrees(data: Dataset, plan: Plan, folds: Folds, basis: Basis, degrees: Ints) -> Floats:
    """Return the root mean squared errors, of shape (c, folds), given the folds of the data in the basis."""
    whole = up_to(folds.factor, basis.degree, basis.intercept)
    common = HeldOut(folds, may_whiten=False)
    scores = [_Score.of(common, fold, degrees) for fold in range(len(folds.training))]
    rough = [fold for fold, score in enumerate(scores) if score.is_rough(whole)]
    points = training_points(data, plan, basis.degree + basis.intercept) if rough else []
    while rough:
        first = rough.pop(0)
        in_own_basis = _folds_in(Basis.on(points[first], basis.degree, basis.intercept), data, plan)
        own = HeldOut(in_own_basis, may_whiten=False)
        scores[first] = _Score.of(own, first, degrees)
        # Neighbouring training sets of a forward split can share a basis.
        while rough and not (score := _Score.of(own, rough[0], degrees)).is_rough(whole):
            scores[rough.pop(0)] = score
    remedy = "They are scored with the highest degree that they do determine."
    check_unpenalised(whole, [score.highest for score in scores], remedy)
    warn_if_rough([score.highest for score in scores])
    warn_of_small_errors(max(score.lost for score in scores))
    return np.column_stack([score.errors for score in scores])


@dataclass(frozen=True, kw_only=True)
class _Score:
    """Of one fold."""

    errors: Floats
    """For each degree."""
    highest: AssessedSolution
    """The fit of the highest degree to the training set."""
    lost: float
    """As `HeldOut.lost`."""

    @staticmethod
    def of(held_out: HeldOut, fold: int, degrees: Ints) -> _Score:
        folds = held_out.folds
        trained = folds.training[fold].scaled
        fits = [up_to(trained.factor, degree, trained.intercept) for degree in degrees.tolist()]
        path = np.stack([with_rows(fit.slopes(), trained.p) for fit in fits])

        def step(chosen: Ints, _: Floats, left: Residuals) -> Floats:
            return np.stack([with_rows(left[[i]].steps(fits[c])[0], trained.p) for i, c in enumerate(chosen)])

        with np.errstate(over="ignore", invalid="ignore"):
            errors = pooled(held_out.errors(fold, path, step))
        held = folds.held_out[fold]
        vast = held.raw_norms()[: held.p] / math.sqrt(held.moments.weight) > _OVERFLOWS
        overflows = np.array([vast[: fit.scaled.p].any() for fit in fits]) | np.isnan(errors)
        return _Score(
            errors=np.where(overflows, np.inf, errors),
            highest=fits[int(degrees.argmax())],
            lost=held_out.lost(),
        )

    def is_rough(self, whole: AssessedSolution) -> bool:
        return self.highest.scaled.p < whole.scaled.p or self.highest.accuracy.contraction > _ROUGH


def _folds_in(basis: Basis, data: Dataset, plan: Plan) -> Folds:
    columns, exact = (expanded(data, basis, exactly).transformed(_under_ceiling) for exactly in (False, True))
    return Folds.of(columns, plan, "tsqr", exact)


def _under_ceiling(block: Block) -> Block:
    xp = backend_of(block).xp
    # NaN is an overflow times the scale 0 of a degree that the training set does not determine.
    X = xp.where(xp.isnan(block.X), 0.0, block.X)
    low = None if block.low is None else xp.where(xp.abs(block.X) < _CEILING, block.low, 0.0)
    return replace(block, low=low, X=xp.clip(X, -_CEILING, _CEILING))
