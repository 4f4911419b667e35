"""Cross-validation, with five folds and the default candidates."""

import abc
from itertools import pairwise

import numpy as np

import lsq_scale as lsq

from . import direct, exact
from .case import Case
from .devices import parameters


class Validated(Case):
    """Time and memory are those of shuffled folds. Digits take contiguous ones, whose rows are known."""

    @abc.abstractmethod
    def solve(self, gram, fit):
        """Return the exact parameters, on the rows of ``gram``, of the model that ``fit`` chose."""

    def answers(self):
        fit, total = self.fit(split="contiguous"), self.problem.gram()
        ours = parameters(fit)
        yield ours, self.solve(total, fit)[: len(ours)]
        borders = [self.problem.gram(self.problem.rows * k // 5) for k in range(6)]
        folds = [through - before for before, through in pairwise(borders)]
        errors = [exact.mean_square(fold, self.solve(total - fold, fit)) for fold in folds]
        yield fit.cv.mse[np.argmin(fit.cv.mse.mean(1))], errors


class Ols(Validated):
    def fit(self, **options):
        return lsq.ols_cv(self.X, self.y, **options)

    def solve(self, gram, fit):
        return exact.ridge(gram)


class Ridge(Validated):
    def fit(self, **options):
        return lsq.ridge_cv(self.X, self.y, **options)

    def solve(self, gram, fit):
        return exact.ridge(gram, fit.alpha)


class Lasso(Validated):
    def fit(self, **options):
        return lsq.lasso_cv(self.X, self.y, **options)

    def solve(self, gram, fit):
        return exact.lasso(gram, fit.alpha)


class Polyfit(Validated, direct.Polyfit):
    def fit(self, **options):
        return lsq.polyfit_cv(self.X, self.y, range(1, self.problem.columns + 1), **options)

    def solve(self, gram, fit):
        kept = [*range(fit.degree + 1), -1]
        return np.append(exact.ridge(gram[np.ix_(kept, kept)]), [0] * (len(gram) - len(kept)))
