"""The searches of `conjugate`, taken to 11 digits in each coefficient."""

import numpy as np

from ..._solvers.accuracy import RSS_GOAL
from ..._types import EPS, Floats
from .conjugate import LEAST_NEW, Probe, Search, length

GAIN = 2.0**-48
"""The share of its first gradient at which a round ends: the rounding of its products leaves about that."""

_SAFE_GAIN = 2.0**-24
"""The same where H may have a null space. That rounding lies partly in it, and steps that chase it drift."""

_LEAST_SPOILED = 1e-3  # of a round's step counts as error, however well conditioned the problem is


class ExactSearch(Search):
    """A search whose rounds, after the first, start from a gradient that is right to its last digit.

    Rounding then spoils only a small share of a round's step, so the search can finish where a round ends.
    """

    def start_round(self, products: Floats, rss: float) -> None:
        self._products = products
        self._start_gradient = self._operator.within(products - self._operator.penalty * self.b)
        super().start_round(products, rss)
        self._start_length = length(self._start_gradient)

    @property
    def _least_gradient(self) -> float:
        doubtful = self._directions.may_be_singular and not self._directions.shown_regular
        return (_SAFE_GAIN if doubtful else GAIN) * self._start_length

    def _yardstick(self) -> float:
        """Return the least of the yardsticks of `Accuracy.relative`, which is a sixteenth of the residual.

        Beside an all but exact fit, it is a small share of y.
        """
        return max(self._lost_in_residual, min(length(self.b), 1.0) / 4096, 1e-300)

    @property
    def allowed_error(self) -> float:
        """Under a penalty rss is not at its least, so that an error δ moves it by 2·δᵀΛb."""
        pull = 2 * float(np.abs(self._operator.penalty * self.b).sum())
        return min(super().allowed_error, RSS_GOAL * self.rss / pull if pull else np.inf)

    def _size(self, error: Floats) -> float:
        """Return the largest entry, or more if the norm would not be as small beside the usual yardstick."""
        largest = float(np.abs(error).max(initial=0.0))
        return max(largest, length(error) * self._yardstick() / super()._yardstick())

    def end_round(self) -> None:
        # The products are off by eps, and their updates by up to 1/LEAST_NEW times that.
        spoiled = float(np.clip(EPS / LEAST_NEW * self._directions.inverse_norm, _LEAST_SPOILED, 1.0))
        if not self._start.any():
            spoiled = 1.0
        # No step mends the rounding of b itself.
        step = np.maximum(np.abs(self.b - self._start) - 4 * EPS * np.abs(self.b), 0.0)
        self._judge(spoiled * self._size(step) + self._remaining, self._tol)

    def stop(self) -> None:
        step = self._step
        image = self._start_gradient - self.gradient - self._operator.penalty * step
        self.rss = max(self.rss + float(step @ (image - 2 * self._products)), 0.0)
        self.error = min(self.error, self._remaining / self._yardstick())
        # The rounding of long steps leads off the shortest points, and no gradient shows that.
        self.b = self._operator.shortest(self.b)
        self.finished = True


class ExactProbe(Probe):
    """A probe that gives a null vector all its digits, on which those of the minimum norm depend."""

    _max_rounds = 6

    def start_round(self, products: Floats, rss: float) -> None:
        super().start_round(products, rss)
        self._floor = _SAFE_GAIN * length(self.gradient)

    def _ends_here(self, rss: float) -> bool:
        # Three rounds gain all the digits that there are.
        return super()._ends_here(rss) and (self._rounds >= 3 or rss <= (4 * EPS * length(self.b)) ** 2)

    @property
    def round_over(self) -> bool:
        return super().round_over or self.loss <= (EPS / 4 * length(self.b)) ** 2
