"""A linear model on the rows of a block."""

import numpy as np

from .._backends import Block, backend_of
from .._model.linear import LinearModel
from .._types import Array, Floats


def fitted_values(model: LinearModel, block: Block) -> Array:
    """Return ŷ, of shape (n, k)."""
    coef = model.coef.hi.copy()
    coef[0] += model.shift[model.p :]
    features = block.with_targets() if block.k else block
    return backend_of(block).predict(features, block.local(model.shift[: model.p]), coef)


def residuals(model: LinearModel, block: Block, scale: Floats | None = None, exactly: bool = False) -> Array:
    """Return y - ŷ, of shape (n, k), times a scale for each target.

    ``exactly`` takes double-double arithmetic, in which a nearly exact fit keeps its residuals.
    """
    backend, shift = backend_of(block), block.local(model.shift)
    scale = np.ones(block.k) if scale is None else scale
    if not exactly:
        return backend.residuals(block, shift, model.coef.hi, scale)
    r = backend.exact_residuals(block, shift, model.coef).hi
    if block.low is not None:
        r = r - block.low @ backend.from_host(model.slopes, r)
    return r * backend.from_host(scale, r)
