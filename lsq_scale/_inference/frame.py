"""A fit's own coordinates, in which nothing depends on the origin or the unit of a column or a weight."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._backends import Block, backend_of
from .._methods.evaluation import residuals
from .._model.estimate import Estimate
from .._model.linear import LinearModel
from .._numerics.double import Double, two_sum
from .._numerics.norms import norms
from .._types import EPS, Array, Floats


@dataclass(frozen=True)
class ResidualModel:
    """For a row a = [1, x - shift], with weight w and residual r in the units below: Σw·r² = Σw = n,
    and u = a·root has Σw·uᵀu = I. So w·‖u‖² is the row's leverage."""

    line: LinearModel
    root: Floats
    mean_weight: float
    unit: Floats
    """The unit of each target's residuals."""
    condition: float
    """κ of the independent columns."""
    arithmetic: Literal["plain", "centred", "double"]
    """The cheapest way to the residuals that leaves them their digits."""

    @staticmethod
    def of(estimate: Estimate, root: Floats) -> ResidualModel:
        line, moments, residual = estimate.line, estimate.moments, estimate.residual_norm
        unit = residual / np.sqrt(moments.weight)
        condition = estimate.condition or np.inf
        if condition == np.inf:
            condition = float(np.linalg.cond(unit_rows(root)[0])) if root.size else 1.0
        with np.errstate(over="ignore"):
            origins = np.abs(line.shift[: line.p]) @ np.abs(line.slopes) + np.abs(line.shift[line.p :])
        arithmetic: Literal["plain", "centred", "double"] = "centred"
        # The terms of y - x·b may be κ times as large as y. That matters once they dwarf the residuals.
        if np.any(estimate.total_norm * min(EPS * condition / 1e-10, 1e-2) > residual):
            arithmetic = "double"
        elif np.all(EPS * origins <= 1e-12 * unit):
            arithmetic = "plain"
        mean_weight = float(moments.weight / moments.n)
        unit = np.where(unit > 0, unit, 1.0)
        return ResidualModel(line, root * np.sqrt(mean_weight), mean_weight, unit, condition, arithmetic)

    def shift(self, block: Block) -> Floats:
        """Return the shift of X, as the block stores it."""
        return block.local(self.line.shift)[: block.p]

    def centred(self, tile: Block) -> Array:
        return backend_of(tile.X).shifted(tile, tile.local(self.line.shift))[0]

    def weights(self, piece: Block) -> Array:
        """Return the weights, of shape (n, 1)."""
        backend = backend_of(piece.X)
        if piece.w is None:
            return backend.xp.ones((piece.n, 1), dtype=backend.xp.float64, device=piece.y.device)
        return backend.as_float64(piece.w)[:, None] / self.mean_weight

    def residuals(self, piece: Block) -> Array:
        """Return the residuals, of shape (n, k)."""
        backend = backend_of(piece.X)
        if self.arithmetic == "double":
            parts = [_double_residuals(self.line, tile) for tile in backend.tiles(piece)]
        elif self.arithmetic == "centred" or piece.origin is not None:
            parts = [residuals(self.line, tile) for tile in backend.tiles(piece)]
        else:
            line = self.line
            constant = line.coef.hi[0] + line.shift[line.p :] - line.shift[: line.p] @ line.slopes
            b = backend.from_host(np.vstack([constant, line.slopes]), piece.y)
            fitted = backend.xp.concat(
                [backend.as_float64(tile.X) @ b[1:, :] for tile in backend.tiles(piece)]
            )
            parts = [backend.as_float64(piece.y) - b[0, :] - fitted]
        return backend.xp.concat(parts) / backend.from_host(self.unit, piece.y)


def _double_residuals(line: LinearModel, tile: Block) -> Array:
    """Return y - ŷ from double-double arithmetic, in which a nearly exact fit keeps its residuals."""
    backend, p = backend_of(tile.X), tile.p
    X, y = backend.as_float64(tile.X), backend.as_float64(tile.y)
    shift = backend.from_host(tile.local(line.shift), y)
    coef = Double(backend.from_host(line.coef.hi, y), backend.from_host(line.coef.lo, y))
    total = two_sum(y, -shift[p:]) - coef[0, :]
    for j in range(p):
        total = total - two_sum(X[:, j : j + 1], -shift[j]) * coef[1 + j, :]
    return total.hi if tile.low is None else total.hi - tile.low @ coef.hi[1:, :]


def unit_rows(matrix: Floats) -> tuple[Floats, Floats]:
    """Return a matrix with its rows scaled to length 1, and their divisors, of shape (rows, 1)."""
    size = norms(matrix, 1)[:, None]
    size = np.where(size > 0, size, 1.0)
    return matrix / size, size
