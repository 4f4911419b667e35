"""Full sets of one-hot columns, whose dependence is known without a search.

The columns of such a set add up to 1 in every row. So adding θₖ to all coefficients of set k changes no
fitted value, if there is an intercept or Σθₖ = 0. Ridge's solution, and least squares' of minimum norm, are
the shortest among those. An iteration that is kept to such points (deflation) meets neither these null
directions nor the tiny eigenvalues that a penalty gives them, which would cost it many steps.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add

import numpy as np

from ..._backends import Block, backend_of
from ..._model.moments import Moments
from ..._sources.dataset import Dataset
from ..._types import Floats, Ints

_CLOSE = 1e-9  # for sums of means, which only propose the sets


@dataclass(frozen=True)
class OneHotSets:
    columns: Ints
    """Those that vary, set after set."""
    starts: Ints
    """Where each set begins among them."""
    squared_scales: Floats
    """The weight of each one's coefficient in the norm."""
    intercept: bool

    @staticmethod
    def of(data: Dataset, moments: Moments, norms: Floats, scales: Floats) -> OneHotSets | None:
        """Find the sets that stand side by side, and check them in one read. None if there are none."""
        p = len(scales)
        # Past these limits no column is of zeros and ones, and squares might overflow.
        spreads = np.minimum(norms[:p] / np.sqrt(moments.weight), 1.0)
        sets = _likely_sets(np.clip(moments.mean.hi[:p], -1.0, 2.0), spreads**2)
        if len(sets) <= (not data.intercept):
            return None
        # With whole numbers for θ, every row's Xθ - Σθ is exactly zero, or else it hardly ever is.
        coef = np.zeros((1 + p, 1))
        for columns, theta in zip(sets, np.random.default_rng(0).integers(1, 2**30, len(sets)), strict=True):
            coef[1 + columns] = theta
            coef[0] -= theta
        if data.reduce(partial(_squares, coef), add, "One-hot columns") != 0:
            return None
        columns = np.concatenate(sets)
        return OneHotSets(
            columns=columns,
            starts=np.cumsum([0, *map(len, sets[:-1])]),
            squared_scales=scales[columns] ** 2,
            intercept=data.intercept,
        )

    @property
    def nullity(self) -> int:
        return len(self.starts) - (not self.intercept)

    @cached_property
    def codes(self) -> Ints:
        """The set of each of the columns."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.columns)))

    @cached_property
    def totals(self) -> Floats:
        """The sum of each set's squared scales."""
        return np.add.reduceat(self.squared_scales, self.starts)

    @cached_property
    def shares(self) -> Floats:
        """How much of Σθ each set gives up, so that it becomes zero. With an intercept it need not."""
        return np.asarray((not self.intercept) / self.totals / (1 / self.totals).sum())

    def directions(self, p: int) -> Floats:
        """Return a basis of the steps that change no fitted value, in the user's units."""
        S = np.zeros((p, len(self.starts)))
        S[self.columns, self.codes] = 1.0
        return S if self.intercept else S[:, :-1] - S[:, -1:]

    def sparsest(self, b: Floats, inverse: Floats) -> Floats:
        """Return the point that has the fit of b, and a zero for the longest column of each set.

        A null vector is then left with the columns that depend on others for some further reason.
        """
        units = inverse[self.columns]
        longest = np.lexsort((units, self.codes))[self.starts]
        theta = (b[self.columns] * units)[longest]
        if not self.intercept:
            theta[-1] -= theta.sum()
        b = b.copy()
        b[self.columns] -= theta[self.codes] / units
        return b

    def shortest(self, b: Floats, inverse: Floats) -> Floats:
        """Return the shortest point that has the fit of b. The user's coefficients are inverse∘b."""
        units = inverse[self.columns]
        b = b.copy()
        b[self.columns] -= self._shifts(b[self.columns] * units * self.squared_scales) / units
        return b

    def within(self, gradient: Floats, inverse: Floats) -> Floats:
        """Apply the transpose of `shortest`, which leaves what a step among the shortest points can lower."""
        units = inverse[self.columns]
        gradient = gradient.copy()
        gradient[self.columns] -= self._shifts(gradient[self.columns] / units) * units * self.squared_scales
        return gradient

    def _shifts(self, pulls: Floats) -> Floats:
        """Return for each column its set's θ, which minimises Σ (½·s²θ² - pull·θ)."""
        theta = np.add.reduceat(pulls, self.starts) / self.totals
        return np.asarray((theta - theta.sum() * self.shares)[self.codes])


def _likely_sets(means: Floats, variances: Floats) -> list[Ints]:
    """Return runs of columns that have the variance of zeros and ones, and whose means add up to 1."""
    binary = (variances > 0) & (np.abs(variances - means * (1 - means)) <= _CLOSE * variances)
    if means @ binary < 1 - _CLOSE:
        return []
    # Any other column ends a run, unless it is all zeros.
    shares = np.where(binary, means, 2.0 * ((variances > 0) | (means != 0)))
    before = np.append(0.0, np.cumsum(shares))
    ends = np.minimum(np.searchsorted(before, before[:-1] + 1 - _CLOSE), len(means))
    possible = np.flatnonzero(binary & (np.abs(before[ends] - before[:-1] - 1) <= _CLOSE))
    sets = []
    place = 0
    while place < len(possible):
        first = possible[place]
        sets.append(first + np.flatnonzero(binary[first : ends[first]]))
        place = int(np.searchsorted(possible, ends[first]))
    return sets


def _squares(coef: Floats, block: Block) -> float:
    """Return ‖[1, X]·coef‖², without the weights."""
    block = replace(backend_of(block).with_zeros(block, 1), w=None)
    return float(backend_of(block).residual_sums(block, block.local(np.zeros(block.p + 1)), coef)[2][0])
