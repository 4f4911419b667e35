"""Reductions that take the targets as right-hand sides, so that their cost grows with k and not with k²."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._model.factor import with_residual_norms
from .._numerics.lapack import triangular
from .._types import Array, Floats
from .block import Block
from .primitives import Primitives

_LEAST_ROWS = 256  # in a tile, for a matrix product to run at speed


def products(backend: Primitives, block: Block, shift: Floats) -> tuple[Floats, Floats]:
    """See `Backend.target_products`."""
    xp = backend.xp
    cross = xp.zeros((1 + block.p, block.k), dtype=xp.float64, device=block.y.device)
    squares = xp.zeros(block.k, dtype=xp.float64, device=block.y.device)
    for tile in block.split(max(backend.tile_values // (block.p + block.k), _LEAST_ROWS)):
        A = backend.design(tile.with_targets(None, tile.w), shift[: block.p])
        for columns, y in _targets(backend, tile, shift):
            cross[:, columns] += backend.product(A.T, y)
            squares[columns] += backend.column_squares(y)
    return np.array(backend.to_host(cross)), np.array(backend.to_host(squares))


def projections(backend: Primitives, block: Block, shift: Floats) -> Floats:
    """See `Backend.projections`."""
    xp = backend.xp
    width = 1 + block.p
    total = np.zeros((0, width + block.k))
    for tile in block.split(max(backend.piece_values // width, 4 * width)):
        Q, R = xp.linalg.qr(backend.design(tile.with_targets(None, tile.w), shift[: block.p]))
        factor = np.zeros((R.shape[0] + 1, width + block.k))
        factor[:-1, :width] = backend.to_host(R)
        for columns, y in _targets(backend, tile, shift):
            C = backend.product(Q.T, y)
            of_targets = factor[:, width:][:, columns]
            of_targets[:-1] = backend.to_host(C)
            of_targets[-1] = backend.column_norms(y - backend.product(Q, C))
        # The norms are no row of the data, but they are zero in X, so they only add to what X leaves.
        total = with_residual_norms(width, triangular(total, factor))
    return total


def _targets(backend: Primitives, tile: Block, shift: Floats) -> Iterator[tuple[slice, Array]]:
    """Yield √w·(y - shift), some columns at a time."""
    at = backend.from_host(shift[tile.p :], tile.y)
    sqrt_w = None if tile.w is None else backend.xp.sqrt(backend.as_float64(tile.w))[:, None]
    step = max(2 * backend.tile_values // tile.n, 64)
    for start in range(0, tile.k, step):
        columns = slice(start, min(start + step, tile.k))
        y = backend.as_float64(tile.y[:, columns]) - at[columns]
        if sqrt_w is not None:
            y *= sqrt_w
        yield columns, y
