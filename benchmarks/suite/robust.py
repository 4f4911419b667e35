"""Robust standard errors."""

import numpy as np

import lsq_scale as lsq

from . import exact
from .case import Case


class HC1(Case):
    kind = "HC1"

    def groups(self):
        """A thousand clusters, each of which spans every chunk."""
        return np.arange(self.problem.rows) % 1000

    def fit(self):
        return lsq.ols(self.X, self.y, cov=self.kind)

    def answers(self):
        problem = self.problem
        X, y = (array.astype(np.float64, copy=False) for array in problem.arrays())
        yield self.fit().stderr, exact.robust_errors(problem.gram(), X, y, self.kind, self.groups())


class HC3(HC1):
    kind = "HC3"


class Cluster(HC1):
    kind = "cluster"

    def prepare(self, *size):
        super().prepare(*size)
        self.labels = self.place(self.groups())

    def fit(self):
        return lsq.ols(self.X, self.y, cluster=self.labels)
