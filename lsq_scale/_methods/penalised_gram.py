"""Ridge regression on many columns, from one Cholesky factor of XᵀX + Λ².

To factor XᵀX and fold Λ in by QR takes three times the operations. What is gained that way, the factor of X
alone, is needed only for the rank, which can wait until it is asked for.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._model.factor import check_width, has_many_targets
from .._numerics.blas_threads import serial_blas
from .._numerics.norms import norms
from .._reductions.cholesky import gram_factor
from .._reductions.gram import Gram, gram_of, merge_grams, screened_gram_of, units_of
from .._solvers.equilibrated import EquilibratedFactor
from .._solvers.rank import Rank
from .._solvers.ridge import Ridge, standard_deviations
from .._solvers.solution import AssessedSolution
from .._solvers.system import TriangularSystem
from .._sources.dataset import Dataset
from .._types import Floats
from .choice import method_for
from .direct import first_solution

_FEW_COLUMNS = 128  # up to which the QR takes a fraction of a millisecond


def suits_one_factor(data: Dataset, method: str) -> bool:
    """Tell whether `penalised_solution` serves, and pays."""
    p = len(data.schema.names)
    if p <= _FEW_COLUMNS or has_many_targets(p, len(data.schema.targets)):
        return False
    is_plain = data.intercept and data.absorbed is None and not data.source.is_coded
    return is_plain and data.checksum is None and method_for(data, method) == "auto"


def penalised_solution(data: Dataset, ridge: Ridge) -> AssessedSolution:
    """Do as `first_solution` does."""
    solution = solve_gram(read_gram(data), ridge)
    if solution.worth_refining:
        return solution
    del solution  # Its p × p matrices would otherwise be held through the second read.
    return first_solution(data, "tsqr", ridge)


def read_gram(data: Dataset) -> Gram:
    check_width(len(data.schema.names))
    return data.reduce(screened_gram_of, merge_grams, "XᵀX", first_try=gram_of)


def solve_gram(gram: Gram, ridge: Ridge) -> AssessedSolution:
    """Solve with an intercept."""
    p = len(gram.moments.resolution)
    scales = standard_deviations(gram.moments, gram.norms()[:p]) if ridge.standardize else np.ones(p)
    penalty = math.sqrt(ridge.alpha) * scales
    noise = np.r_[np.hypot(gram.noise[:p], penalty), gram.noise[p:]]
    if units_of(noise).any() or units_of(gram.noise).any():
        return ridge(gram_factor(gram), True)
    products = gram.products.copy()
    products[np.diag_indices(p)] += penalty**2
    scaled = EquilibratedFactor.of(gram_factor(replace(gram, products=products, noise=noise)), True)
    del products
    stacked = _Stacked(**{**vars(scaled), "penalty": np.ldexp(penalty, -scaled.exponent[:p])}, gram=gram)
    return AssessedSolution.of(replace(TriangularSystem.of(scaled), scaled=stacked))


@dataclass(frozen=True)
class _Stacked(EquilibratedFactor):
    """Here R is the factor of X stacked on Λ, so ‖Λb‖² must be taken out of each sum of squares."""

    gram: Gram

    def rss(self, slopes: Floats) -> Floats:
        return np.maximum(super().rss(slopes) - self._shrunk(slopes) ** 2, 0.0)

    def fitted_norms(self, slopes: Floats) -> Floats:
        return np.sqrt(np.maximum(super().fitted_norms(slopes) ** 2 - self._shrunk(slopes) ** 2, 0.0))

    def _shrunk(self, slopes: Floats) -> Floats:
        assert self.penalty is not None
        return norms(self.penalty[:, None] * slopes, 0)

    def rank_finder(self) -> Callable[[], Rank | None]:
        return partial(_rank_of, self.gram)


def _rank_of(gram: Gram) -> Rank | None:
    with serial_blas():
        return EquilibratedFactor.of(gram_factor(gram), True).rank_finder()()
