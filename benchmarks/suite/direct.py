"""Least squares, ridge and polynomials by the direct methods."""

from dataclasses import replace

import lsq_scale as lsq

from . import exact
from .case import DISTINCT, MORE_SHAPES, Case, grid
from .devices import parameters
from .problems import Polynomial


class Gram(Case):
    """The default `ols`, which on these columns is one Gram pass."""

    params = grid(MORE_SHAPES)

    def fit(self):
        return lsq.ols(self.X, self.y)


class Weighted(Case):
    def prepare(self, *size):
        super().prepare(*size)
        self.weights = self.place(self.problem.weights())

    def pose(self, *size):
        return replace(super().pose(*size), weighted=True)

    def fit(self):
        return lsq.ols(self.X, self.y, weights=self.weights)


class Small(Gram):
    params = grid([(1000, 10)], ["float64"])


class IllConditioned(Gram):
    """The default `ols` at κ = 1e8, refinement included. Such columns do not survive rounding to float32."""

    params = grid(dtypes=["float64"])

    def pose(self, *size):
        return replace(super().pose(*size), kappa=1e8)


class TSQR(Case):
    params = grid(MORE_SHAPES)

    def fit(self):
        return lsq.ols(self.X, self.y, method="tsqr")


class Factor(Case):
    def fit(self):
        return lsq.tsqr(self.X)

    def answers(self):
        yield self.fit(), exact.cholesky(self.problem.gram()[1:-1, 1:-1])


class Ridge(Case):
    params = grid(MORE_SHAPES)

    def fit(self):
        return lsq.ridge(self.X, self.y, 1000.0)

    def answers(self):
        yield parameters(self.fit()), exact.ridge(self.problem.gram(), 1000.0)


class Polyfit(Case):
    """The shape is rows by degree."""

    params = grid([(250_000, 6), (1_000_000, 3)])

    def pose(self, *size):
        return Polynomial(*size, distinct=DISTINCT)

    def fit(self):
        return lsq.polyfit(self.X, self.y, self.problem.columns)
