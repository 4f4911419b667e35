"""Ordinary least squares: the one solver whose estimate has standard errors."""

import math

import numpy as np

from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._numerics.double import times_powers_of_two
from .._numerics.tolerances import FACTOR_ROUNDING
from .._types import Bools, Floats
from .equilibrated import EquilibratedFactor
from .solution import AssessedSolution
from .system import TriangularSystem


def least_squares(factor: RFactor, intercept: bool) -> AssessedSolution:
    """Minimise Σw·r², with the solution of minimum norm if there are many."""
    return _Unpenalised.of(TriangularSystem.of(EquilibratedFactor.of(factor, intercept)))


class _Unpenalised(AssessedSolution):
    def _has_rough_stderr(self) -> bool:
        return not self.good_for_stderr

    def estimate(self) -> Estimate:
        return self._estimate(self.system.rank, root=self._root(), identified=self._identified())

    def _root(self) -> Floats:
        """Return `Estimate.root`: G in the user's units, bordered for the constant term."""
        scaled = self.scaled
        G = self.system.inverse_factor
        lead = int(scaled.intercept)
        root = np.zeros((1 + scaled.p, lead + G.shape[1]))
        if scaled.intercept:
            root[0, 0] = 1 / math.sqrt(scaled.factor.moments.weight)
            root[0, 1:] = -scaled.mean.lo[: scaled.p].dot(G)
        times_powers_of_two(G, -scaled.exponent[: scaled.p, None], out=root[1:, lead:])
        return root

    def _identified(self) -> Bools:
        """Tell whether the data determine the intercept, and each coefficient."""
        rank = self.system.rank
        identified = np.ones(1 + self.scaled.p, dtype=bool)
        if len(rank.independent) < self.scaled.p:
            identified[1 + rank.unidentified()] = False
            # The intercept moves along a null direction unless the dependence also holds for the means.
            mean = self.scaled.mean.hi
            drift = mean[rank.dependent] - mean[rank.independent] @ rank.combination
            slack = np.abs(mean[rank.independent]) @ (rank.uncertainty * (rank.combination != 0))
            slack += FACTOR_ROUNDING * (np.abs(mean[rank.dependent]) + self.factor.moments.weight**-0.5)
            identified[0] = (np.abs(drift) <= slack).all()
        return identified
