"""Cross-validation from one factor for each fold.

A training set's factor is merged from its folds: subtracting one from the whole would cancel. A model's
error on a held-out fold is a sum of squares in that fold's factor, so no candidate needs the data.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._errors import AccuracyWarning, RankWarning, correct_digits, warn
from ..._execution.threads import all_at_once
from ..._messages import Keyword, Message
from ..._model.factor import RFactor
from ..._numerics.double import Double
from ..._numerics.norms import norms
from ..._solvers.ols import least_squares
from ..._solvers.solution import AssessedSolution
from ..._sources.dataset import Dataset
from ..._types import Floats, Ints
from ..choice import gram_else_qr, method_for
from .folds import FoldFactors, Plan, reduce_to_folds

_ROUGH = 1e-6  # the relative error of a fold's score past which it could mislead

Change = Callable[[Dataset], Dataset]


@dataclass(frozen=True)
class Folds:
    """Plain least squares on all rows and on each training set, and the factors of the held-out rows."""

    whole: AssessedSolution
    training: list[AssessedSolution]
    held_out: list[RFactor]
    reread: Callable[[Change], tuple[list[RFactor], list[RFactor]]] | None = None
    """Returns the factors of the same training sets and folds of changed data. None if that is gone."""
    data: Dataset | None = None
    """All the rows, if they can be read again."""

    @staticmethod
    def of(data: Dataset, plan: Plan, method: str, exact: Dataset | None = None) -> Folds:
        """Read the data once, or twice where XᵀX turns out to leave fewer than 11 digits.

        ``exact`` is the same data with the low parts of its columns, if they are computed.
        """
        folds = gram_else_qr(
            method_for(data, method),
            read=lambda reduction: Folds._solved(reduce_to_folds(data, plan, reduction), data),
            accept=lambda found: all(solution.needs_no_pass for solution in found._solutions()),
        )
        if not all(solution.can_refine for solution in folds._solutions()):
            raise ValueError(
                Message(
                    "XᵀX cannot solve this problem: its columns are dependent, or nearly so, in a training "
                    "set. Read the data with ",
                    Keyword("method", "tsqr"),
                    ".",
                )
            )

        def reread(change: Change) -> tuple[list[RFactor], list[RFactor]]:
            factors = reduce_to_folds(change(exact or data), plan, folds.factor.method)
            return factors.training, factors.held_out

        return replace(folds, reread=reread, data=data) if data.source.rereadable else folds

    @staticmethod
    def _solved(factors: FoldFactors, data: Dataset) -> Folds:
        whole, *training = all_at_once(
            lambda factor: least_squares(factor, data.intercept),
            [factors.whole, *factors.training],
            data.factor_threads,
        )
        return Folds(whole=whole, training=training, held_out=factors.held_out)

    def _solutions(self) -> list[AssessedSolution]:
        return [self.whole, *self.training]

    @property
    def factor(self) -> RFactor:
        return self.whole.factor


def check_unpenalised(whole: AssessedSolution, training: list[AssessedSolution], remedy: str) -> None:
    """Warn where least squares on a training set is less well determined than on all rows."""
    rank = len(whole.system.rank.independent)
    short = sum(len(solution.system.rank.independent) < rank for solution in training)
    if short:
        warn(
            f"In {short:,} of {len(training):,} folds, the training rows do not determine every "
            f"coefficient that all rows do. {remedy}",
            RankWarning,
        )


def warn_if_rough(training: list[AssessedSolution], goal: float = _ROUGH) -> None:
    error = max((solution.accuracy.contraction for solution in training), default=0.0)
    if error > goal:
        warn(
            f"The errors of the folds may have only {correct_digits(error)} correct digits, "
            "since the columns of a training set nearly depend on each other. Use fewer of them.",
            AccuracyWarning,
        )


def spreads_of(y: Double, w: Floats, folds: list[Ints]) -> Floats:
    """Return `RidgeValidation.spreads`, given the rows of each fold."""
    spreads = np.full((len(folds), y.hi.shape[1]), np.nan)
    for f, held in enumerate(folds):
        if len(held) > 1:
            values = (y[held] - y[held[:1]]).hi
            share = w[held] / w[held].sum()
            spreads[f] = norms((values - share @ values) * np.sqrt(share)[:, None], 0)
    return spreads


def pooled(errors: Floats) -> Floats:
    """Return the root of the mean of the squares over the last axis, which is that of the targets."""
    return norms(errors, errors.ndim - 1) / math.sqrt(errors.shape[-1])


def mean_score(errors: Floats) -> Floats:
    """Return the root of the mean over the folds of the mean squared error, for errors (c, folds)."""
    return norms(errors, 1) / math.sqrt(errors.shape[1])
