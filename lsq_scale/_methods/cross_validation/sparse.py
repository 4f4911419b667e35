"""Cross-validation of ridge regression on large sparse data, by one iteration for each alpha and fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import add

import numpy as np

from ..._backends import Block
from ..._model.estimate import Estimate
from ..._model.factor import MAX_SIDE
from ..._numerics.double import Double
from ..._numerics.norms import norms
from ..._sources.arrays import ArraySource
from ..._sources.dataset import Dataset, PassLog
from ..._types import Floats, Ints
from ..evaluation import residuals
from ..iterative.sparse import MAX_TARGETS, SparseProblem, is_large_and_sparse, joined_rows
from ..shape import solve_ridge
from .folds import Plan, rows_of_folds, training_sets
from .training import spreads_of

_FIT_COST = 4000  # of an iteration, for each stored value, in the multiplications of a dense factorisation
_FIT_OVERHEAD = 30_000  # stored values that take as long as the rest of such a fit
_SPECTRUM_COST = 6  # times the cube of a matrix's side


def is_worth_iterating(data: Dataset, plan: Plan, method: str, alphas: Floats) -> bool:
    """Tell whether so few fits take less time than the factors do, which serve any number."""
    source = data.source
    if not (source.in_memory and alphas.all() and is_large_and_sparse(data, method, stderr=False)):
        return False
    n = data.count_rows()
    p = len(data.schema.names)
    sets = 1 + (plan.count or 5)
    fits = sets * len(alphas) * len(data.schema.targets)
    direct = _SPECTRUM_COST * (sets * p**3 if n > p else n * n * (n + p / _SPECTRUM_COST))
    return min(n, p) > MAX_SIDE or fits * _FIT_COST * (n * source.stored_width + _FIT_OVERHEAD) < direct


@dataclass(frozen=True, kw_only=True)
class SparseFolds:
    data: Dataset
    rows: Block
    """All the observations."""
    training: list[Ints]
    held_out: list[Ints]
    standardize: bool

    @staticmethod
    def of(data: Dataset, plan: Plan, standardize: bool) -> SparseFolds | None:
        """None for integers that float64 cannot hold."""
        blocks = data.reduce(lambda block: [block], add, "Reading", offsets=True, matrix_free=True)
        rows = joined_rows(blocks)
        if rows is None:
            return None
        parts = rows_of_folds(data, plan, blocks)
        training = list(training_sets(parts, plan, np.append)[0])
        return SparseFolds(
            data=data, rows=rows, training=training, held_out=parts[plan.forward :], standardize=standardize
        )

    def refit(self, alpha: float | Floats) -> Estimate:
        if np.ndim(alpha):
            return solve_ridge(self.data, "auto", alpha, self.standardize)
        return self._whole(float(alpha))

    @cached_property
    def _whole(self) -> Callable[[float], Estimate]:
        return cache(_solver(self.data, self.standardize))

    def path(self, alphas: Floats) -> Floats:
        return np.array([self.refit(float(alpha)).linear.slopes for alpha in alphas])

    def errors(self, alphas: Floats) -> Floats:
        """As `RidgeValidation.errors`."""
        errors = np.empty((len(alphas), len(self.training), self.rows.k))
        lengths = np.minimum(np.diff(self.rows.X.indptr), 255).astype(np.uint8)
        for f, (training, held_out) in enumerate(zip(self.training, self.held_out, strict=True)):
            # The kernel wants the rows by their lengths, and would sort them for each alpha.
            rows = self._some(training[np.argsort(lengths[training], stable=True)])
            data = replace(
                self.data, source=ArraySource(rows.X, rows.y, rows.w), log=PassLog(), checksum=None
            )
            held = self._some(held_out)
            w = np.ones(held.n) if held.w is None else held.w
            solve = _solver(data, self.standardize)
            for c, alpha in enumerate(alphas):
                linear = solve(float(alpha)).linear
                errors[c, f] = norms(residuals(linear, held) * np.sqrt(w / w.sum())[:, None], 0)
            self.data.log.passes += data.passes
        return errors

    def spreads(self) -> Floats:
        rows = self.rows
        return spreads_of(Double.of(rows.y), np.ones(rows.n) if rows.w is None else rows.w, self.held_out)

    def _some(self, chosen: Ints) -> Block:
        rows = self.rows
        return Block(X=rows.X[chosen], y=rows.y[chosen], w=None if rows.w is None else rows.w[chosen])


def _solver(data: Dataset, standardize: bool) -> Callable[[float], Estimate]:
    """Return ridge regression as a function of alpha."""
    iterates = len(data.schema.targets) <= MAX_TARGETS and is_large_and_sparse(data, "auto", stderr=False)
    problem = SparseProblem(data, standardize) if iterates else None
    return lambda alpha: (problem and problem.solve(alpha)) or solve_ridge(data, "auto", alpha, standardize)
