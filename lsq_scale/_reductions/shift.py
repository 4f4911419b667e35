"""The shift that lets a block be centred without cancellation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from .._backends import Block, backend_of
from .._model.moments import Moments
from .._numerics.double import two_sum
from .._types import Bools, Floats

T = TypeVar("T")

# Spread evenly, but with no period that the data could share.
_SAMPLE = np.sort(np.arange(1, 32) * 0.6180339887498949 % 1.0)

FAR = 8.0
"""A shift is too far from the mean when it leaves a column this many times longer than centring would."""

_MAX_SHIFTS = 4

_PILING = 10.0
"""Calibrated. Adding a term to a sum rounds it by an amount that depends on the term alone, while the
sum stays within one power of two. So equal terms repeat their errors, and of m distinct terms a share 1/√m
does not cancel. This is how many times the usual estimate a sum of nothing but equal terms is off."""

_EXACT_WHOLE = 2.0**15  # products of whole numbers below this add up without rounding


@dataclass(frozen=True)
class Shifted(Generic[T]):
    """A reduction of the columns less a shift."""

    value: T
    weight: float
    shift: Floats
    remainder: Floats
    """The means less the shift."""
    far: Bools
    """Which columns' shifts are `FAR` from their means."""
    repeating: Floats | None = None
    """Some rows less the shift, if any column has a value twice among them."""

    def piling(self, whole_numbers_are_exact: bool) -> Floats | float:
        """Return how many times the usual error the sum of each column's squares has."""
        sample = self.repeating
        if sample is None:
            return 1.0
        pairs = ((sample[:, None] == sample).sum(axis=0) - 1) * (sample != 0)
        # The chance that two rows have the same value stands for 1/m.
        factors: Floats = 1 + _PILING * np.sqrt(pairs.sum(axis=0)) / len(sample)
        if not whole_numbers_are_exact:
            return factors
        whole = ((sample == np.round(sample)) & (np.abs(sample) < _EXACT_WHOLE)).all(axis=0)
        return np.asarray(np.minimum(factors, factors[~whole].max(initial=1.0)))

    def moments(self, block: Block, log_weights: float) -> Moments:
        mean = two_sum(self.shift, self.remainder)
        resolution = block.resolution
        if resolution is None:
            resolution = np.full(block.p, backend_of(block).resolution(block.X))
        return Moments(
            n=block.n,
            weight=float(block.n) if block.w is None else self.weight,
            log_weights=log_weights,
            mean=mean if block.origin is None else mean + block.origin,
            resolution=resolution,
        )


def near_the_means(reduce: Callable[[Floats], Shifted[T] | None], shift: Floats) -> Shifted[T] | None:
    """Reduce about a shift, and again about the means of any columns for which that was too far."""
    for _ in range(_MAX_SHIFTS):
        found = reduce(shift)
        if found is None or not found.far.any():
            break
        shift = shift + np.where(found.far, found.remainder, 0.0)
    return found


def about_medians(
    block: Block, reduce: Callable[[Floats], Shifted[T] | None]
) -> tuple[Shifted[T], Moments] | None:
    """Reduce a block, which may be unscreened. None if a row is no observation, or ``reduce`` gives None.

    The first shift is the median of a few rows. Being one of the values, it leaves a constant column exactly
    zero, whole numbers whole, and a column of mostly zeros as it is.
    """
    backend = backend_of(block)
    weights = None if block.w is None else backend.weight_stats(block.w)
    if weights is not None and not weights.usable:
        return None
    sample = backend.sample(block, (_SAMPLE * block.n).astype(np.int64))
    sample.sort(axis=0)
    if not np.isfinite(sample).all():
        return None
    found = near_the_means(reduce, sample[len(sample) // 2])
    if found is None:
        return None
    # In a short block the sample has rows twice, and the sums are too short for errors to pile up.
    if block.n > 4 * len(sample) and np.count_nonzero(sample[1:] == sample[:-1]):
        found = replace(found, repeating=sample - found.shift)
    return found, found.moments(block, weights.log_sum if weights else 0.0)


def too_large() -> ValueError:
    return ValueError("The norm of a column, or the sum of the weights, exceeds 1e308. Use a larger unit.")
