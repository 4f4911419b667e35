"""The HC standard errors of every group, from one more read. `_inference/covariance` has the formulas.

With G⁻¹ = V·D⁻¹·Vᵀ, the rows u = √w·z·V·D^-½ have orthonormal columns within each group. So ‖u‖² is a row's
leverage, and the meat Σ c·w·r²·uᵀu is a Gram matrix, which is summed and factored as the first one was.
"""

from __future__ import annotations

from dataclasses import dataclass
from operator import add

import numpy as np

from ..._backends import Block
from ..._backends.grams.portable import GramArithmetic
from ..._backends.grams.records import Grams, Rows
from ..._execution.merge import merge_all
from ..._model.covariance import NEGLIGIBLE, ROUNDING
from ..._numerics.expansion import Expansion, summed_products
from ..._sources.dataset import Dataset
from ..._types import EPS, Bools, Floats, Ints
from .solutions import Model, Solutions
from .sums import ChosenGroups, KeyedGrams

_PLAIN = 1e5  # the square of the cancellation up to which float64 leaves u and r 13 digits
_CLOSE = 0.02  # a smaller 1 - h would not keep 11 of those
_MARGIN = 64.0  # times the error of G⁻¹, within which a leverage is 1
_GATHERED = 2**17  # values of V for the rows that are transformed at once


@dataclass(frozen=True)
class RobustErrors:
    stderr: Floats
    """Shape (1 + p, k, groups), in the scaled units."""
    meat: Floats
    unit_leverage: Floats
    """As in `GroupProducts`."""
    lost: Bools
    """The groups with a parameter that has a classical standard error, and no robust one."""


def robust_errors(
    data: Dataset,
    chosen: ChosenGroups,
    solutions: Solutions,
    kind: str,
    arithmetic: GramArithmetic,
    large: bool,
) -> RobustErrors:
    """``solutions`` has all the parts of its elimination."""
    count = len(solutions.grams)
    scores = _Scores.of(chosen, solutions, kind, large)
    sums = data.reduce(scores, add, f"{kind} errors", matrix_free=True)
    *meats, unit_leverage = (_factor(arithmetic, each.in_order(count), scores.model) for each in sums.each)
    functions = solutions.functions()
    spread = np.sqrt(solutions.variances)
    lengths = np.stack([_lengths(functions, meat) for meat in meats], axis=1)

    noisy = solutions.rss > (64 * EPS) ** 2 * solutions.total_squares()
    longest = np.where(noisy, lengths, 0.0).max(axis=1)
    lost = (_lengths(functions, unit_leverage) > NEGLIGIBLE * spread) | (
        noisy.any(axis=0) & (longest < ROUNDING * spread)
    )
    lost &= ~solutions.undetermined & (solutions.df > 0)
    # The residuals were in units of √(rss/n); s in its place makes HC0 into HC1.
    scale = solutions.noise_scale() * (1.0 if kind == "HC1" else np.sqrt(solutions.df / solutions.count))
    return RobustErrors(
        stderr=np.where(lost[:, None], np.nan, lengths * scale),
        meat=np.moveaxis(np.array(meats), -1, 0),
        unit_leverage=np.moveaxis(unit_leverage, -1, 0),
        lost=np.asarray(lost.any(axis=0)),
    )


def _factor(arithmetic: GramArithmetic, grams: Grams, model: Model) -> Floats:
    """Return the lower triangles T, of shape (q, q, ·), with TTᵀ the products of the columns of u."""
    q = model.q
    eliminated = arithmetic.eliminated(grams, model.pivoting(np.zeros(q), kept_parts=1))
    lower = np.where(np.tri(q, dtype=bool)[:, :, None], eliminated.matrix.rounded[:q, :q], 0.0)
    return np.asarray(lower * np.sqrt(eliminated.inverse[:q]))


def _lengths(functions: Floats, factor: Floats) -> Floats:
    return np.asarray(np.sqrt((np.einsum("jln,lcn->jcn", functions, factor) ** 2).sum(axis=1)))


@dataclass(frozen=True)
class _Meats:
    each: tuple[KeyedGrams, ...]
    """The meat of each target, and then the products of the rows of leverage 1."""

    def __add__(self, other: _Meats) -> _Meats:
        return _Meats(tuple(map(add, self.each, other.each)))


@dataclass(frozen=True, kw_only=True)
class _Scores:
    """The first axis of each array is that of the groups."""

    chosen: ChosenGroups
    model: Model
    """The regression whose Gram matrix is a meat: on the columns of u, with no target."""
    kind: str
    large: bool
    origin: Expansion
    transform: Expansion
    """Shape (·, m, q + k): z·transform gives z·V of the pivots, and then the residuals."""
    inverse: Expansion
    """1/D."""
    per_variance: Floats
    """n/rss, or 0 where there is no residual."""
    delicate: Bools
    """Whether the products with ``transform`` cancel."""
    least_gap: Floats
    """The 1 - h that counts as zero; -∞ in a group that has no standard errors in any case."""

    @staticmethod
    def of(chosen: ChosenGroups, solutions: Solutions, kind: str, large: bool) -> _Scores:
        model = solutions.model
        pivots = np.arange(model.q)
        columns = np.ix_(np.argsort(model.order), [*pivots, *np.arange(model.m)[model.targets]])
        usable = solutions.eliminated.inverse[pivots] > 0
        inverse = solutions.eliminated.matrix[pivots, pivots].reciprocal()
        noisy = solutions.rss > 0
        cancellation = np.maximum(solutions.contraction, np.where(noisy, solutions.load / solutions.rss, 0.0))
        return _Scores(
            chosen=chosen,
            model=Model(p=model.q, k=0, intercept=False),
            kind=kind,
            large=large,
            origin=solutions.grams.origin.each(np.ascontiguousarray),
            transform=solutions.triangle[columns].each(lambda part: np.moveaxis(part, -1, 0).copy()),
            inverse=inverse.each(lambda part: np.where(usable, part, 0.0).T.copy()),
            per_variance=np.where(noisy, solutions.count / solutions.rss, 0.0).T.copy(),
            delicate=cancellation.max(axis=0) > _PLAIN * solutions.roundoff,
            least_gap=np.where(solutions.df > 0, _MARGIN * solutions.contraction, -np.inf),
        )

    def __call__(self, block: Block) -> _Meats | None:
        return merge_all((self._meats(*piece) for piece in self.chosen.rows(block)), add)

    def _meats(self, rows: Rows, groups: Ints) -> _Meats:
        q = self.model.q
        u = np.ones((rows.n, 1 + q))
        residuals = np.empty((rows.n, self.per_variance.shape[1]))
        gaps = np.empty(rows.n)
        size = max(_GATHERED // self.transform.rounded[0].size, 1)
        for start in range(0, rows.n, size):
            span = slice(start, start + size)
            u[span, 1:], residuals[span], gaps[span] = self._whitened(rows[span], groups[span])
        has_unit_leverage = gaps <= self.least_gap[groups]
        power = {"HC2": 1, "HC3": 2}.get(self.kind, 0)
        factors = np.where(has_unit_leverage | (gaps <= 0), 0.0, rows.w / gaps**power)
        weights = residuals**2 * self.per_variance[groups] * factors[:, None]
        layout = self.model.layout(2)
        each = [
            KeyedGrams.by_number(Rows(values=u, low=None, w=w), groups, layout, self.large) for w in weights.T
        ]
        kept = np.flatnonzero(has_unit_leverage) if has_unit_leverage.any() else np.array([0])
        alone = Rows(values=u, low=None, w=has_unit_leverage.astype(np.float64))[kept]
        return _Meats((*each, KeyedGrams.by_number(alone, groups[kept], layout, self.large)))

    def _whitened(self, rows: Rows, groups: Ints) -> tuple[Floats, Floats, Floats]:
        """Return u, the residuals and 1 - h."""
        q = self.model.q
        origin = self.origin.each(lambda part: part.take(groups, axis=0))
        z = (rows.values - origin.parts[0]) + ((0.0 if rows.low is None else rows.low) - origin.parts[1])
        products = np.einsum("ni,nij->nj", z, self.transform.rounded.take(groups, axis=0))
        scales = np.sqrt(self.inverse.rounded.take(groups, axis=0) * rows.w[:, None])
        gaps = 1.0 - ((products[:, :q] * scales) ** 2).sum(axis=1)
        again = np.flatnonzero((self.delicate[groups] | (gaps < _CLOSE)) & (self.least_gap[groups] > 0))
        if len(again):
            some = groups[again]
            exact_z = (rows[again].exactly().resized(3) - origin[again]).each(lambda part: part.T[:, None])
            exact = summed_products(exact_z, self.transform[some].each(lambda part: np.moveaxis(part, 0, -1)))
            leverage = summed_products(exact[:q] * exact[:q], self.inverse[some].each(np.transpose))
            products[again] = exact.rounded.T
            gaps[again] = (Expansion.of(1.0) - leverage * Expansion.of(rows.w[again])).rounded
        return products[:, :q] * scales, products[:, q:], gaps
