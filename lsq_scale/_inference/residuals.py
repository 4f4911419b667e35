"""A fit's residuals, in units in which nothing depends on the origin or the unit of a column or a weight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._backends import Block, backend_of
from .._methods.direct import SMALL
from .._methods.evaluation import residuals, whitened
from .._model.covariance import is_exact
from .._model.estimate import Estimate
from .._model.instruments import Projection
from .._model.linear import LinearModel
from .._numerics.double import Double, exponent_of, high_part, led_by
from .._numerics.matmul import exact_matmul, matmul
from .._numerics.norms import norms
from .._reductions.residual_products import Directions, residual_pass
from .._solvers.accuracy import PASS_ROUNDOFF
from .._solvers.inverse_factor import INVERSE_FACTOR_GOAL, orthonormalised_with
from .._sources.dataset import Dataset
from .._types import EPS, Array, Floats, Ints

_GRAM_CONDITION = 500.0  # past this, a Gram matrix is unlikely to pass its check


@dataclass(frozen=True)
class ResidualRows:
    """Some rows, with their weights and residuals in the units of a `ResidualModel`."""

    given: Block
    block: Block
    """The same rows with the columns to multiply: see `ResidualModel.columns`."""
    w: Array | None
    """Shape (n,); None stands for ones."""
    r: Array
    """Shape (n, k)."""

    def scores(self) -> Array:
        """Return w·r."""
        return self.r if self.w is None else self.r * self.w[:, None]


@dataclass(frozen=True)
class Regressors:
    """The columns that have coefficients."""

    rows: Ints
    """Among the rows of `ResidualModel.full_inverse_factor`, that of the constant term first."""
    inverse_factor: Double | Floats
    """`Estimate.full_inverse_factor`."""

    def among(self, count: int, values: Double | Floats) -> Double:
        """Spread values for these over so many rows, with zeros for the instruments."""
        values = Double.of(values)
        spread = Double.of(np.zeros((count, values.hi.shape[1])))
        spread.hi[self.rows] = values.hi
        spread.lo[self.rows] = values.lo
        return spread


@dataclass(frozen=True)
class ResidualModel:
    """Weights and residuals are scaled to Σw·r² = Σw = n.

    For a row a = [1, x - shift] of the `columns`, u = a·inverse_factor has Σw·uᵀu = I. So w·‖u‖² is the row's
    leverage.
    """

    linear: LinearModel
    full_inverse_factor: Double | Floats
    """As in `Estimate`."""
    inverse_factor_error: float
    mean_weight: float
    unit: Floats
    """The unit of each target's residuals."""
    condition: float
    """κ of the independent columns."""
    nearly_exact: bool
    """Whether the residuals keep their digits only in double-double arithmetic."""
    squares_pay: bool
    """Whether the data is large enough for speed to matter, and its squares are in range."""
    has_exact_inverse: bool = False
    """Whether the inverse factor is right far beyond float64, as leverages close to 1 need it."""
    regressors: Regressors | None = None
    """With instruments. `linear` and G are then of all the columns, and G gives the fitted regressors."""
    frequency: bool = False
    """Whether a row stands for w rows of weight 1."""

    @staticmethod
    def of(estimate: Estimate, projection: Projection | None = None) -> ResidualModel:
        assert estimate.inverse_factor is not None and estimate.inverse_factor_error is not None
        moments = estimate.moments
        residual = estimate.residual_norm
        unit = residual / np.sqrt(moments.weight)
        condition = estimate.condition or np.inf
        if condition == np.inf:
            rows = unit_rows(estimate.inverse_factor)[0]
            condition = float(np.linalg.cond(rows)) if rows.size else 1.0
        linear = estimate.linear
        G = estimate.full_inverse_factor
        regressors = None
        if projection is not None:
            regressors = Regressors(rows=led_by(0, 1 + projection.regressors), inverse_factor=G)
            coef = regressors.among(1 + len(projection.shift), linear.coef)
            linear = LinearModel(shift=np.append(projection.shift, linear.shift[linear.p :]), coef=coef)
            G = projection.inverse_factor
            condition = max(condition, projection.condition)
        # The terms of y - x·b may be κ times as large as y. That matters once they dwarf the residuals.
        dwarfed = estimate.total_norm * min(EPS * condition / INVERSE_FACTOR_GOAL, 1e-2) > residual
        mean_weight = float(moments.weight / moments.n)
        lengths = np.append(norms(high_part(G), 1), 1.0) * np.sqrt(mean_weight)
        in_range = bool(np.all(np.abs(np.log10(lengths[lengths > 0])) < 100))
        large = moments.n * len(linear.shift) > SMALL
        return ResidualModel(
            linear=linear,
            full_inverse_factor=G,
            inverse_factor_error=estimate.inverse_factor_error,
            mean_weight=mean_weight,
            unit=np.where(unit > np.finfo(np.float64).tiny, unit, 1.0),
            condition=condition,
            nearly_exact=estimate.inverse_factor_low is not None or bool(dwarfed.any()),
            squares_pay=large and in_range and not is_exact(estimate).any(),
            regressors=regressors,
        )

    @property
    def whitens(self) -> bool:
        """Whether products with G cancel, so that each row must be multiplied by it before any sum."""
        return isinstance(self.full_inverse_factor, Double)

    @property
    def is_well_conditioned(self) -> bool:
        """Whether the `columns` are."""
        return self.whitens or self.condition <= _GRAM_CONDITION

    @property
    def suits_gram(self) -> bool:
        """Whether to try a Gram matrix before QR."""
        return self.squares_pay and self.is_well_conditioned

    @cached_property
    def inverse_factor(self) -> Floats:
        """What takes the `columns` to orthonormal ones."""
        G = high_part(self.full_inverse_factor)
        q = G.shape[1]
        return np.asarray((np.eye(1 + q, q, -1) if self.whitens else G) * np.sqrt(self.mean_weight))

    @property
    def centre(self) -> Floats:
        """The shift of X."""
        return self.linear.shift[: self.linear.p]

    def columns(self, span: Block) -> Block:
        """Return some rows with the columns to multiply: X, or if need be the orthonormal ones."""
        G = self.full_inverse_factor
        return whitened(span, self.centre, G) if isinstance(G, Double) else span

    def shift(self, columns: Block) -> Floats:
        """Return the shift of the `columns`, as they are stored."""
        return np.zeros(columns.p) if self.whitens else columns.local(self.centre)

    def weights(self, span: Block) -> Array | None:
        return None if span.w is None else backend_of(span).as_float64(span.w) / self.mean_weight

    def rows(self, span: Block) -> ResidualRows:
        r = residuals(self.linear, span, 1 / self.unit, self.nearly_exact)
        return ResidualRows(given=span, block=self.columns(span), w=self.weights(span), r=r)

    def leverages(self, rows: ResidualRows) -> Array:
        """Return w·‖u‖² for each row."""
        block = rows.block.with_targets()
        squares = backend_of(block).squared_norms(block, self.shift(block), self.inverse_factor)
        return squares if rows.w is None else squares * rows.w

    def span_rows(self, block: Block, vectors: int, min_rows: int) -> int:
        """Return how many rows to take at once, with so many numbers held for each."""
        if not self.whitens:
            return max(backend_of(block).span_rows(block, vectors), 2 * min_rows)
        return max(backend_of(block).span_rows(block, vectors + 3 * (1 + block.p)), min_rows // 8)

    def to_coefficients(self, directions: Floats) -> Double | Floats:
        """Return the coefficients for some combinations of the orthonormal columns."""
        G = self.full_inverse_factor if self.regressors is None else self.regressors.inverse_factor
        return matmul(G, directions)

    def refined(self, data: Dataset, inverse_too: bool) -> ResidualModel:
        """Read the data once, and correct the coefficients, and perhaps G, as far as double-double goes."""
        linear = self.linear
        G = Double.of(self.full_inverse_factor)
        regressors = self.regressors
        # What takes the orthonormal columns to coefficients. Without instruments it is G.
        to_coef = G if regressors is None else regressors.among(len(G.hi), regressors.inverse_factor)
        # A column is about as long as one over its row of G.
        rows = led_by(0, -exponent_of(np.maximum(norms(G.hi[1:], 1), norms(to_coef.hi[1:], 1))))[:, None]
        targets = exponent_of(self.unit * np.sqrt(self.mean_weight))
        exponent = np.append(rows[1:], targets)
        G = G.ldexp(rows)
        to_coef = to_coef.ldexp(rows)
        coef = linear.coef.ldexp(rows - targets)
        slices = len(PASS_ROUNDOFF) - 1
        directions = Directions(G, slices) if inverse_too else None
        found = residual_pass(data, exponent, np.ldexp(linear.shift, -exponent), coef, slices, directions)
        if found.images is not None:
            G, to_coef = orthonormalised_with(G, to_coef, found.images)
        coef += exact_matmul(to_coef, exact_matmul(G.T, found.products))
        model = replace(self, linear=replace(linear, coef=coef.ldexp(targets - rows)), nearly_exact=True)
        if not inverse_too:
            return model
        if regressors is not None:
            regressors = replace(regressors, inverse_factor=to_coef.ldexp(-rows)[regressors.rows])
        return replace(
            model,
            full_inverse_factor=G.ldexp(-rows),
            regressors=regressors,
            inverse_factor_error=EPS * self.inverse_factor_error + PASS_ROUNDOFF[-1] * self.condition,
            has_exact_inverse=True,
        )


def unit_rows(matrix: Floats) -> tuple[Floats, Floats]:
    """Return a matrix with its rows scaled to length 1, and their divisors, of shape (rows, 1)."""
    size = norms(matrix, 1)[:, None]
    size = np.where(size > 0, size, 1.0)
    return matrix / size, size
