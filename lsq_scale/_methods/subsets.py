"""Fitting some of the columns, and giving the others slopes of zero."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._backends import Block, backend_of
from .._model.estimate import Estimate
from .._model.linear import LinearModel
from .._model.moments import Moments
from .._numerics.double import Double
from .._sources.dataset import Dataset
from .._sources.origins import moved_exact
from .._types import Floats, Ints


def of_columns(data: Dataset, columns: Ints) -> Dataset:
    names = tuple(map(data.schema.names.__getitem__, columns.tolist()))
    subset = data.transformed(partial(_with_columns, columns), replace(data.schema, names=names))
    return replace(subset, matrix_free=False)


def with_zero_slopes(estimate: Estimate, columns: Ints, moments: Moments, centre: Floats) -> Estimate:
    """Extend the estimate of some columns to all, given the moments and the centre of all of ``[X y]``."""
    k = estimate.linear.slopes.shape[1]
    p = len(centre) - k
    shift = centre.copy()
    shift[np.r_[columns, p : p + k]] = estimate.linear.shift
    coef = np.zeros((2, 1 + p, k))
    coef[:, np.r_[0, 1 + columns]] = estimate.linear.coef.hi, estimate.linear.coef.lo
    linear = LinearModel(shift=shift, coef=Double(*coef))
    return estimate.changed(linear=linear, moments=moments, rank=None, condition=None)


def _with_columns(columns: Ints, block: Block) -> Block:
    backend = backend_of(block)
    resolution = block.resolution
    if resolution is None:
        resolution = np.full(block.p, backend.resolution(block.X))
    both = np.r_[columns, block.p : block.p + block.k]
    return replace(
        block,
        X=backend.select_columns(block.X, columns),
        origin=None if block.origin is None else block.origin[both],
        resolution=resolution[columns],
        low=None if block.low is None else backend.select_columns(block.low, columns),
        exact=moved_exact(block, both),
    )
