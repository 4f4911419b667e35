"""A fit's residuals, in units in which nothing depends on the origin or the unit of a column or a weight."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import Block, backend_of
from .._methods.evaluation import residuals
from .._model.estimate import Estimate
from .._model.linear import LinearModel
from .._numerics.norms import norms
from .._types import EPS, Array, Floats


@dataclass(frozen=True)
class ResidualRows:
    """Some rows, with their weights and residuals in the units of a `ResidualModel`."""

    block: Block
    w: Array | None
    """Shape (n,); None stands for ones."""
    r: Array
    """Shape (n, k)."""

    def scores(self) -> Array:
        """Return w·r."""
        return self.r if self.w is None else self.r * self.w[:, None]


@dataclass(frozen=True)
class ResidualModel:
    """Weights and residuals are scaled to Σw·r² = Σw = n.

    For a row a = [1, x - shift], u = a·inverse_factor has Σw·uᵀu = I. So w·‖u‖² is the row's leverage.
    """

    line: LinearModel
    inverse_factor: Floats
    mean_weight: float
    unit: Floats
    """The unit of each target's residuals."""
    condition: float
    """κ of the independent columns."""
    leverage_error: float
    nearly_exact: bool
    """Whether the residuals keep their digits only in double-double arithmetic."""

    @staticmethod
    def of(estimate: Estimate, inverse_factor: Floats) -> ResidualModel:
        moments, residual = estimate.moments, estimate.residual_norm
        unit = residual / np.sqrt(moments.weight)
        condition = estimate.condition or np.inf
        if condition == np.inf:
            condition = float(np.linalg.cond(unit_rows(inverse_factor)[0])) if inverse_factor.size else 1.0
        mean_weight = float(moments.weight / moments.n)
        return ResidualModel(
            line=estimate.line,
            inverse_factor=inverse_factor * np.sqrt(mean_weight),
            mean_weight=mean_weight,
            unit=np.where(unit > np.finfo(np.float64).tiny, unit, 1.0),
            condition=condition,
            leverage_error=EPS * condition ** (2 if estimate.method == "gram" else 1),
            # The terms of y - x·b may be κ times as large as y. That matters once they dwarf the residuals.
            nearly_exact=bool(np.any(estimate.total_norm * min(EPS * condition / 1e-10, 1e-2) > residual)),
        )

    def shift(self, block: Block) -> Floats:
        """Return the shift of X, as the block stores it."""
        return block.local(self.line.shift[: block.p])

    def rows(self, span: Block) -> ResidualRows:
        w = None if span.w is None else backend_of(span).as_float64(span.w) / self.mean_weight
        return ResidualRows(span, w, residuals(self.line, span, 1 / self.unit, self.nearly_exact))


def unit_rows(matrix: Floats) -> tuple[Floats, Floats]:
    """Return a matrix with its rows scaled to length 1, and their divisors, of shape (rows, 1)."""
    size = norms(matrix, 1)[:, None]
    size = np.where(size > 0, size, 1.0)
    return matrix / size, size
