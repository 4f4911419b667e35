"""The mean and the norm of each column: the diagonal of a factor, in memory that grows with p alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import Block, backend_of
from .._model.moments import Moments
from .._numerics.double import exponent_of
from .._sources.dataset import Dataset
from .._types import Floats
from .shift import FAR, InitialShift, too_large


@dataclass(frozen=True)
class ColumnStats:
    moments: Moments
    norms: Floats
    """√(Σw·(x - mean)²) for each column of ``[X y]``; exactly 0 for a constant one."""
    longest: int
    """The rows in the longest block."""
    batch: int | None
    """The batch size that suits that block, or None if it has no use for batches."""

    def __add__(self, other: ColumnStats) -> ColumnStats:
        moments, gap = self.moments.merge(other.moments)
        first = self if self.longest >= other.longest else other
        return ColumnStats(
            moments, np.hypot(np.hypot(self.norms, other.norms), gap), first.longest, first.batch
        )


def column_stats(data: Dataset) -> ColumnStats:
    """Read the data once."""
    spread = data.reduce(_of_screened, ColumnStats.__add__, "Scaling", first_try=_of_block)
    if not (np.isfinite(spread.norms).all() and spread.moments.weight < np.inf):
        raise too_large()
    return spread


def _of_block(block: Block) -> ColumnStats | None:
    """None if the block has a value that is not finite, or a row of weight zero."""
    backend = backend_of(block.X)
    n, log_weights, top = block.n, 0.0, 1.0
    if block.w is not None:
        n, log_weights, _ = backend.weigh(block.w)
        top = backend.weight_range(block.w)[1]
    found = backend.column_ranges(block)
    size = np.maximum(found.most, -found.least)
    if n < block.n or not np.isfinite(size).all():
        return None
    unit = np.ldexp(1.0, np.clip(exponent_of(size), -1000, 1000))
    # This shift is the value of a constant column, and zero for a sparse one.
    shift = np.clip(0.0, found.least, found.most)
    for last in (False, False, False, True):
        weight, sums, squares = backend.column_sums(block, shift, 1 / unit, top)
        remainder = sums / weight
        centred = squares - sums * remainder
        far = centred * FAR**2 < squares
        if last or not far.any():
            break
        shift = shift + np.where(far, remainder * unit, 0.0)
    moments = InitialShift(n, log_weights, shift).moments(block, weight * top, shift, remainder * unit)
    return ColumnStats(moments, np.sqrt(np.maximum(centred, 0.0) * top) * unit, n, backend.batch_size(block))


def _of_screened(block: Block) -> ColumnStats:
    spread = _of_block(block)
    assert spread is not None
    return spread
