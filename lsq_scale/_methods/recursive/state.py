"""What a recursive fit remembers of its rows: their factor, with the weights λ^age.

A row's age is the number of observations after it. So for consecutive rows A and B, the memory of both is
that of A, scaled by λ^n(B), merged with that of B. This is associative, and so serves any source.

What is known of a quiet column, one that has long kept its value, rests on old rows alone. In the factor
those are tiny beside the recent ones, whose rounding must not reach them. So the recent rows are factored
apart, with the column exactly zero after the shift, and the factors are merged by `graded_triangular`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from ..._backends import Block, backend_of
from ..._model.factor import RFactor
from ..._numerics.double import Double, two_sum
from ..._numerics.lapack import graded_triangular
from ..._reductions.qr import qr_factor_of, screened_qr_factor_of
from ..._reductions.residual_factor import with_residuals
from ..._types import Bools, Floats, Ints

_NOTHING = 1e-120
"""A row whose λ^age is below this is left out. Its square is still far from underflow."""

_FORGOTTEN = 1e-100
"""A column that has not varied since λ^age was above this counts as constant: its rows are about to go."""

_QUIET = 1e-4
"""A column that has not varied since λ^age was above this is quiet. Plain QR costs it eps/√λ^age."""


@dataclass(frozen=True)
class ForgettingState:
    """What is kept only under forgetting."""

    forgetting: float
    squared: RFactor
    """With the weights λ^(2·age), for the standard errors."""
    last: Double
    """The last row of X."""
    quiet: Ints
    """For how many rows each column has had that value; at least as many as `forgotten` needs."""

    def forgotten(self) -> Bools:
        return np.asarray(self.quiet >= _age(_FORGOTTEN, self.forgetting))

    def is_quiet(self) -> Bools:
        return np.asarray(self.quiet >= _age(_QUIET, self.forgetting))


class GradedFactor(RFactor):
    """A factor whose small rows keep their own digits."""

    @staticmethod
    def of(factor: RFactor) -> GradedFactor:
        return GradedFactor(
            moments=factor.moments, R=factor.R, gram_noise=factor.gram_noise, qr_noise=factor.qr_noise
        )

    @staticmethod
    def stacked(*parts: Floats) -> Floats:
        return graded_triangular(*parts)

    def _merged(self, gap: Floats, R: Floats) -> Floats:
        return self.stacked(gap[None], self.R, R)


@dataclass(frozen=True)
class RecursiveState:
    factor: RFactor
    """Its count is that of all observations, however old."""
    fading: ForgettingState | None = None

    @property
    def n(self) -> int:
        return self.factor.moments.n

    def __add__(self, newer: RecursiveState) -> RecursiveState:
        if self.fading is None or newer.fading is None:
            return RecursiveState(self.factor + newer.factor)
        old = self.fading
        new = newer.fading
        decay = new.forgetting**newer.n
        unchanged = (new.quiet == newer.n) & ((new.last - old.last).hi == 0)
        quiet = new.quiet + np.where(unchanged, old.quiet, 0)
        fading = replace(new, quiet=quiet)
        if decay < _NOTHING:
            return RecursiveState(_counting(newer.factor, self.n + newer.n), fading)
        squared = _faded(old.squared, decay * decay) + new.squared
        faded = _faded(self.factor, decay)
        if fading.is_quiet().any():
            faded = GradedFactor.of(faded)
        return RecursiveState(faded + newer.factor, replace(fading, squared=squared))


def _age(weight: float, forgetting: float) -> int:
    """Return the age at which a row's weight has fallen to the given one."""
    return math.ceil(math.log(weight) / math.log(forgetting))


def _faded(factor: RFactor, decay: float) -> RFactor:
    sqrt_decay = math.sqrt(decay)
    moments = replace(factor.moments, weight=factor.moments.weight * decay)
    return RFactor(
        moments=moments,
        R=factor.R * sqrt_decay,
        gram_noise=factor.gram_noise,
        qr_noise=factor.qr_noise * sqrt_decay,
    )


def _counting(factor: RFactor, n: int) -> RFactor:
    """A likelihood has no meaning under forgetting, so the logarithms of the weights are dropped."""
    return replace(factor, moments=replace(factor.moments, n=n, log_weights=math.nan))


def plain_memory_of(block: Block) -> RecursiveState | None:
    """Reduce a block without forgetting. None if it has a value that is not finite."""
    factor = with_residuals(qr_factor_of, block)
    return None if factor is None else RecursiveState(factor)


def memory_of(forgetting: float, block: Block) -> RecursiveState:
    """Reduce a block of observations, which is small enough to copy."""
    if forgetting == 1:
        factor = with_residuals(screened_qr_factor_of, block)
        assert factor is not None
        return RecursiveState(factor)
    recent = block.rows(max(block.n - _age(_NOTHING, forgetting), 0), block.n)
    # Cut within one step of where each quiet column last varied.
    step = _age(_QUIET, forgetting)
    quiet = _quiet(recent)
    ages = quiet[quiet < recent.n] // step * step
    cuts = np.union1d(recent.n - ages, [0, recent.n]).tolist()
    pieces = (_of_piece(forgetting, recent.rows(*ends)) for ends in pairwise(cuts))
    memory = reduce(RecursiveState.__add__, pieces)
    return replace(memory, factor=_counting(memory.factor, block.n))


def _of_piece(forgetting: float, block: Block) -> RecursiveState:
    backend = backend_of(block)
    decay = backend.from_host(forgetting ** np.arange(block.n - 1.0, -1.0, -1.0), block.y)
    w = decay if block.w is None else decay * backend.as_float64(block.w)
    once, twice = (_counting(screened_qr_factor_of(replace(block, w=v)), block.n) for v in (w, w * decay))
    origin = np.zeros(block.p) if block.origin is None else block.origin[: block.p]
    last = two_sum(origin, _last_row(block))
    return RecursiveState(
        once, ForgettingState(forgetting=forgetting, squared=twice, last=last, quiet=_quiet(block))
    )


def _last_row(block: Block) -> Floats:
    return backend_of(block).sample(block, np.array([block.n - 1]))[0, : block.p]


def _quiet(block: Block) -> Ints:
    """Count the rows at the end of each column of X that equal its last."""
    backend = backend_of(block)
    last = _last_row(block)
    quiet = np.zeros(block.p, dtype=np.int64)
    seen = 0
    for tile in reversed(list(backend.tiles(block))):
        if not (quiet == seen).any():
            break
        differs = backend.to_host(backend.as_float64(tile.X) != backend.from_host(last, tile.y))[::-1]
        quiet += np.where(differs.any(axis=0), differs.argmax(axis=0), tile.n) * (quiet == seen)
        seen += tile.n
    return quiet
