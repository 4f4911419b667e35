"""A linear model on the rows of a block."""

from dataclasses import replace

import numpy as np

from .._backends import Block, backend_of
from .._model.linear import LinearModel
from .._numerics.double import Double
from .._reductions.residual_products import exact_residuals
from .._sources.origins import moved_exact
from .._types import Array, Floats


def fitted_values(model: LinearModel, block: Block, exactly: bool = False) -> Array:
    """Return ŷ, of shape (n, k). ``exactly`` is for coefficients so large that their terms cancel."""
    if exactly:
        zeros = backend_of(block).with_zeros(block, model.slopes.shape[1])
        return -exact_residuals(zeros, model.shift, model.coef).hi
    coef = model.coef.hi.copy()
    coef[0] += model.shift[model.p :]
    features = block.with_targets() if block.k else block
    return backend_of(block).predict(features, block.local(model.shift[: model.p]), coef)


def residuals(model: LinearModel, block: Block, scale: Floats | None = None, exactly: bool = False) -> Array:
    """Return y - ŷ, of shape (n, k), times a scale for each target.

    ``exactly`` takes double-double arithmetic, in which a nearly exact fit keeps its residuals.
    """
    backend = backend_of(block)
    scale = np.ones(block.k) if scale is None else scale
    if not exactly:
        return backend.residuals(block, block.local(model.shift), model.coef.hi, scale)
    r = exact_residuals(block, model.shift, model.coef).hi
    return r * backend.from_host(scale, r)


def exact_combinations(block: Block, shift: Floats, matrix: Double) -> Double:
    """Return [1, X - shift]·matrix in double-double arithmetic, for a shift of the true X."""
    count = matrix.hi.shape[1]
    return exact_residuals(backend_of(block).with_zeros(block, count), np.pad(shift, (0, count)), -matrix)


def whitened(block: Block, shift: Floats, G: Double) -> Block:
    """Return a block with [1, X - shift]·G in place of X, rounded only at the end.

    Columns of G that have no low part are short, so that float64 multiplies them without cancellation.
    """
    backend = backend_of(block)
    count = G.hi.shape[1]
    short = int(np.argmax(np.append(G.lo.any(axis=0), True)))
    parts = []
    if short:
        parts.append(backend.predict(block.with_targets(), block.local(shift), G.hi[:, :short]))
    if short < count:
        parts.append(exact_combinations(block, shift, G[:, short:]).hi)
    origin = None if block.origin is None else np.append(np.zeros(count), block.origin[block.p :])
    X = backend.xp.concat(parts, axis=1)
    integers = moved_exact(block, block.p + np.arange(block.k), first=count)
    return replace(block, X=X, origin=origin, resolution=None, low=None, exact=integers)
