"""A linear model on the rows of a block."""

from .._backends import Block, backend_of
from .._model.linear import LinearModel
from .._types import Array


def fitted_values(model: LinearModel, block: Block) -> Array:
    """Return ŷ, of shape (n, k), for a block without targets."""
    coef = model.coef.hi.copy()
    coef[0] += model.shift[model.p :]
    return backend_of(block.X).predict(block, block.local(model.shift[: model.p]), coef)


def residuals(model: LinearModel, tile: Block) -> Array:
    """Return y - ŷ, of shape (n, k)."""
    backend = backend_of(tile.X)
    X, y = backend.shifted(tile, tile.local(model.shift))
    coef = backend.from_host(model.coef.hi, y)
    return y - coef[0, :] - X @ coef[1:, :]
