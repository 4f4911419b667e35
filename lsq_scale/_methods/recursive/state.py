"""What a recursive fit remembers of its rows: their factor, with the weights λ^age.

A row's age is the number of observations after it. So for consecutive rows A and B, the memory of both is
that of A, scaled by λ^n(B), merged with that of B. This is associative, and so serves any source.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._backends import Block, backend_of
from ..._model.factor import RFactor
from ..._numerics.double import Double, two_sum
from ..._reductions.qr import qr_factor_of, screened_qr_factor_of
from ..._types import Bools, Floats, Ints

_NOTHING = 1e-120
"""A row whose λ^age is below this is left out. Its square is still far from underflow."""

FORGOTTEN = 1e-12
"""A column that has not varied since λ^age was above this counts as constant. Rounding in the recent rows
would otherwise come to outweigh what the old ones say of it."""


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
        return np.asarray(self.quiet >= _age(FORGOTTEN, self.forgetting))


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
        old, new = self.fading, newer.fading
        decay = new.forgetting**newer.n
        unchanged = (new.quiet == newer.n) & ((new.last - old.last).hi == 0)
        quiet = new.quiet + np.where(unchanged, old.quiet, 0)
        if decay < _NOTHING:
            return RecursiveState(_counting(newer.factor, self.n + newer.n), replace(new, quiet=quiet))
        squared = _faded(old.squared, decay * decay) + new.squared
        return RecursiveState(
            _faded(self.factor, decay) + newer.factor, replace(new, squared=squared, quiet=quiet)
        )


def _age(weight: float, forgetting: float) -> int:
    """Return the age at which a row's weight has fallen to the given one."""
    return math.ceil(math.log(weight) / math.log(forgetting))


def _faded(factor: RFactor, decay: float) -> RFactor:
    root, moments = math.sqrt(decay), replace(factor.moments, weight=factor.moments.weight * decay)
    return RFactor(moments, factor.R * root, factor.gram_noise, factor.qr_noise * root)


def _counting(factor: RFactor, n: int) -> RFactor:
    """A likelihood has no meaning under forgetting, so the logarithms of the weights are dropped."""
    return replace(factor, moments=replace(factor.moments, n=n, log_weights=math.nan))


def plain_memory_of(block: Block) -> RecursiveState | None:
    """Reduce a block without forgetting. None if it has a value that is not finite."""
    factor = qr_factor_of(block)
    return None if factor is None else RecursiveState(factor)


def memory_of(forgetting: float, block: Block) -> RecursiveState:
    """Reduce a block of observations, which is small enough to copy."""
    if forgetting == 1:
        return RecursiveState(screened_qr_factor_of(block))
    backend = backend_of(block)
    recent = block.rows(max(block.n - _age(_NOTHING, forgetting), 0), block.n)
    decay = backend.from_host(forgetting ** np.arange(recent.n - 1.0, -1.0, -1.0), recent.y)
    w = decay if recent.w is None else decay * backend.as_float64(recent.w)
    once, twice = (_counting(screened_qr_factor_of(replace(recent, w=v)), block.n) for v in (w, w * decay))
    last = backend.sample(recent, np.array([recent.n - 1]))[0, : block.p]
    origin = np.zeros(block.p) if block.origin is None else block.origin[: block.p]
    return RecursiveState(
        once, ForgettingState(forgetting, twice, two_sum(origin, last), _quiet(recent, last))
    )


def _quiet(block: Block, last: Floats) -> Ints:
    """Count the rows at the end of each column of X that equal its last."""
    backend, quiet, seen = backend_of(block), np.zeros(block.p, dtype=np.int64), 0
    for tile in reversed(list(backend.tiles(block))):
        if not (quiet == seen).any():
            break
        differs = backend.to_host(backend.as_float64(tile.X) != backend.from_host(last, tile.y))[::-1]
        quiet += np.where(differs.any(axis=0), differs.argmax(axis=0), tile.n) * (quiet == seen)
        seen += tile.n
    return quiet
