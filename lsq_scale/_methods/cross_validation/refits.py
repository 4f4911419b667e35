"""Leave a few rows out by fitting without each, where the closed form would lose their digits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..._backends import Block, Key, backend_of
from ..._solvers.paths import RidgePath
from ..._sources.dataset import Dataset
from ..._types import Floats, Ints
from .folds import Plan, max_folds
from .held_out import HeldOut
from .training import Folds

_MAX_WORK = 2**33  # rows times p³, since each row takes an SVD
_ANY_ROWS = 4


def rows_to_refit(data: Dataset, count: int) -> int:
    """Return all of so many, or else a few as a check on the rest."""
    is_affordable = count * len(data.schema.names) ** 3 <= _MAX_WORK and count < max_folds(data)
    return count if is_affordable else min(count, _ANY_ROWS)


class Refits:
    """Each of ``count`` rows is a fold. ``numbers`` gives a block's rows their place, or else ``count``."""

    def __init__(self, data: Dataset, whole: RidgePath, count: int, numbers: Callable[[Block], Ints]) -> None:
        labelled = data.transformed(partial(_with_folds, numbers, count))
        folds = Folds.of(labelled, Plan(count=None, split="contiguous", seed=0), "tsqr")
        self.held_out = HeldOut(folds)
        self._paths = [whole.of_other_rows(plain) for plain in folds.training[:count]]

    def residuals(self, alphas: Floats) -> Floats:
        """Return √w times each row's residual, of shape (count, c, k)."""
        return np.array([self._residuals(fold, alphas) for fold in range(len(self._paths))])

    def _residuals(self, fold: int, alphas: Floats) -> Floats:
        path = self._paths[fold]
        slopes = path(alphas)
        sizes = self.held_out.errors_of(fold, path, alphas, slopes)
        # Only the sign is taken from float64. It can be wrong where ŷ equals y up to rounding.
        moments = self.held_out.folds.held_out[fold].moments
        row = (moments.mean - path.plain.factor.moments.mean * float(path.scaled.intercept)).hi
        p = path.scaled.p
        return np.asarray(np.sqrt(moments.weight) * np.copysign(sizes, row[p:] - row[:p] @ slopes))


def _with_folds(numbers: Callable[[Block], Ints], count: int, block: Block) -> Block:
    codes = backend_of(block).from_host(numbers(block).astype(np.int32), block.y)
    return replace(block, keys={"folds": Key(codes, np.arange(count + 1))})
