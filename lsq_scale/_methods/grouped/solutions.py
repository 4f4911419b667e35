"""Many small fits from their Gram matrices: what each determines, and whether it has its digits.

The estimates are those of `_solvers/accuracy.py` after a Gram pass, with the unit roundoff u of the sums in
place of eps. Entry (i, j) of a matrix H is off by about gᵢ·gⱼ, for g² = u·diag(H). With

    contraction = Σ gⱼ²·(H⁻¹)ⱼⱼ,      load = g_y² + Σ gⱼ²·bⱼ²

H⁻¹ is off by the share ``contraction``, rss by ``load``, and bⱼ by √((H⁻¹)ⱼⱼ·contraction·load). One float
gives 11 digits up to κ of about 10, two up to 1e9, and three wherever the rule for the rank allows a fit.

The last axis of every array is that of the fits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._backends.grams.portable import GramArithmetic
from ..._backends.grams.records import Earlier, Eliminated, Grams, Layout, Pivoting
from ..._numerics.expansion import Expansion
from ..._numerics.tolerances import FACTOR_ROUNDING, INPUT_ROUNDING
from ..._solvers.accuracy import GOAL, RSS_GOAL
from ..._types import EPS, Bools, Floats, Ints

RANGE = 1e60
"""Columns and weights between this and its inverse keep every product, and its last part, within float64."""

MAX_COLUMNS = 500
"""Each fit holds a matrix of the square of its columns, and takes their cube in operations."""

_SETTLED = 1e-20  # leaves a coefficient 11 digits of its standard error, for any number of rows
_GAP_MARGIN = 1e4  # as a robust standard error may be far smaller than the classical one
_ZERO = 1e3  # a residual sum of squares below so many times its error is that of an exact fit


@dataclass(frozen=True)
class Model:
    """What all the fits share."""

    p: int
    k: int
    intercept: bool
    alpha: float = 0.0

    @property
    def m(self) -> int:
        return 1 + self.p + self.k

    @property
    def q(self) -> int:
        """The parameters."""
        return self.p + self.intercept

    @cached_property
    def order(self) -> Ints:
        """The columns of z as they are eliminated. Without an intercept, the constant is one more target."""
        order = np.arange(self.m)
        order[: 1 + self.p] = np.roll(order[: 1 + self.p], self.intercept - 1)
        return order

    @property
    def slopes(self) -> slice:
        return slice(self.q - self.p, self.q)

    @property
    def targets(self) -> slice:
        return slice(1 + self.p, self.m)

    @property
    def table_width(self) -> int:
        """The rows of `Solutions.table`."""
        return (2 * self.p + 3) * self.k + 1

    def layout(self, parts: int) -> Layout:
        return Layout(m=self.m, parts=parts, centred=self.intercept)

    def triangle_of(self, matrix: Expansion) -> Expansion:
        """Return the V in an `Eliminated.matrix`."""
        V = matrix[: self.m].each(lambda part: np.zeros(part.shape))
        for ours, given in zip(V.parts, matrix.parts, strict=True):
            for i in range(self.q):
                ours[i, i + 1 :] = given[i, i + 1 :]
        V.rounded[np.arange(self.m), np.arange(self.m)] = 1.0
        return V

    def pivoting(self, resolution: Floats, kept_parts: int = 0) -> Pivoting:
        """Apply the rule for the rank, unless a penalty determines every coefficient."""
        raw_noise = np.zeros(self.m)
        raw_noise[self.slopes] = 0.0 if self.alpha else INPUT_ROUNDING * (resolution > 0)
        return Pivoting(
            order=self.order,
            pivots=self.q,
            raw_noise=raw_noise,
            size_noise=0.0 if self.alpha else FACTOR_ROUNDING,
            kept_parts=kept_parts,
        )


def solve(
    arithmetic: GramArithmetic,
    grams: Grams,
    model: Model,
    resolution: Floats,
    exponent: Ints,
    kept_parts: int = 0,
    earlier: Earlier | None = None,
) -> Solutions:
    """``exponent``, of shape (m, ·) or (m, 1), is that by which the rows were `Rows.scaled`."""
    pivoting = model.pivoting(resolution, kept_parts)
    penalised = _penalised(grams, model, exponent)
    eliminated = arithmetic.eliminated(penalised, pivoting, earlier)
    has_constant = np.ones(len(grams), dtype=bool)
    if not model.intercept:
        plain = eliminated
        if model.alpha:
            plain = arithmetic.eliminated(grams, replace(model, alpha=0.0).pivoting(resolution), earlier)
        has_constant = plain.remainder[0] <= plain.floor[model.p]

    def matrices(some: Ints, parts: int) -> Expansion:
        kept = replace(pivoting, kept_parts=parts)
        return arithmetic.eliminated(penalised[some], kept, earlier and earlier[some]).matrix

    def rank_as_stored(some: Ints) -> Ints:
        noise = np.zeros(model.m)
        noise[model.slopes] = np.maximum(resolution / EPS, 1.0) * pivoting.raw_noise[model.slopes]
        coarse = replace(pivoting, raw_noise=noise, kept_parts=0)
        inverse = arithmetic.eliminated(penalised[some], coarse, earlier and earlier[some]).inverse
        return np.asarray(np.count_nonzero(inverse[: model.q], axis=0))

    return Solutions(
        model=model,
        grams=grams,
        eliminated=eliminated,
        exponent=exponent,
        has_constant=has_constant,
        matrices=matrices,
        resolution=0.0 if model.alpha else float(resolution.max(initial=0.0)),
        rank_as_stored=rank_as_stored,
    )


def penalties(model: Model, exponent: Ints) -> Floats:
    """Return α for each slope, in the scaled units."""
    return np.asarray(np.ldexp(model.alpha, -2 * (exponent[1 : 1 + model.p] + exponent[0])))


def _penalised(grams: Grams, model: Model, exponent: Ints) -> Grams:
    if not model.alpha:
        return grams
    penalised = replace(grams, table=grams.table.copy())
    squares = grams.layout.entry.diagonal()[1 : 1 + model.p]
    raised = grams.sums[:, squares] + Expansion.of(penalties(model, exponent).T)
    for part, values in zip(penalised.sums.parts, raised.parts, strict=True):
        part[:, squares] = values
    return penalised


@dataclass(frozen=True)
class Solutions:
    """They are in the scaled units, but for `table`. A pivot that was passed over has the coefficient 0."""

    model: Model
    grams: Grams
    """As they were given: without a penalty, or what was earlier."""
    eliminated: Eliminated
    exponent: Ints
    has_constant: Bools
    """Whether the model holds every constant, so that R² is centred."""
    matrices: Callable[[Ints, int], Expansion]
    """Gives so many parts of `Eliminated.matrix` for some fits, which ``eliminated`` may not have kept."""
    resolution: float
    """The eps of the narrowest type in X. 0 under a penalty, which leaves no direction to rounding."""
    rank_as_stored: Callable[[Ints], Ints]
    """Gives `rank` for some fits, by the rule for the rank with the eps of each column's own type."""

    @property
    def count(self) -> Floats:
        return self.eliminated.count

    def of_targets(self, values: Floats) -> Floats:
        """Select the targets among the columns that are no pivots."""
        return values[..., -self.model.k :, :]

    @cached_property
    def rank(self) -> Ints:
        """The parameters that were fitted."""
        rank: Ints = np.add.reduce(self.eliminated.inverse[: self.model.q] != 0, axis=0, dtype=np.int16)
        return rank

    @cached_property
    def df(self) -> Floats:
        return self.count - self.rank

    def _by_parameter(self, slopes: Floats, intercept: Floats) -> Floats:
        return np.concatenate(
            [intercept[None] if self.model.intercept else np.zeros((1, *intercept.shape)), slopes]
        )

    @cached_property
    def variances(self) -> Floats:
        """Shape (1 + p, ·): those of the parameters, for noise of unit variance."""
        return self._by_parameter(self.eliminated.variances[self.model.slopes], self.eliminated.variances[-1])

    @cached_property
    def parameters(self) -> Floats:
        """Shape (1 + p, k, ·)."""
        columns = self.of_targets(self.eliminated.solution)
        parameters = self._by_parameter(columns[self.model.slopes], columns[-1])
        return np.subtract(0.0, parameters, out=parameters)

    def functions(self) -> Floats:
        """Return G of shape (1 + p, q, ·), with GGᵀ the covariance of the parameters for unit noise."""
        q = self.model.q
        last = self.eliminated.matrix.rounded[-1, :q]
        functions = self._by_parameter(self.triangle.rounded[self.model.slopes, :q], last)
        functions *= np.sqrt(self.eliminated.inverse[:q])
        return functions

    @cached_property
    def triangle(self) -> Expansion:
        """V, of shape (m, m, ·)."""
        return self.model.triangle_of(self.eliminated.matrix)

    @cached_property
    def undetermined(self) -> Bools:
        """Shape (1 + p, ·).

        The column of V at a pivot that was passed over is a direction along which the fit does not change.
        A parameter moves along it, unless its entry is within what the noise of the columns could make it.
        """
        model = self.model
        q = model.q
        undetermined = np.zeros((1 + model.p, len(self.grams)), dtype=bool)
        some = np.flatnonzero(self.rank < q)
        if not len(some):
            return undetermined
        variances = self.eliminated.variances[:, some]
        matrices = self.matrices(some, 1).rounded
        moves = np.zeros((q + 1, len(some)), dtype=bool)
        for j in range(q):
            rows = np.append(np.arange(j), -1)
            passed = self.eliminated.inverse[j, some] == 0
            entries = matrices[rows, j]
            moves[rows] |= passed & (entries**2 > variances[rows] * self.eliminated.floor[j, some])
            moves[j] |= passed
        undetermined[1:, some] = moves[model.slopes]
        undetermined[0, some] = moves[-1] & model.intercept
        undetermined[:, self.count == 0] = True
        return undetermined

    @property
    def within_rounding(self) -> Bools:
        """Which fits have a direction that the rounding of a type narrower than float64 could have made."""
        within = np.zeros(len(self.grams), dtype=bool)
        if self.resolution <= EPS:
            return within
        # No floor rises by more than the square of the ratio of the two eps.
        q = self.model.q
        closeness = (self.eliminated.floor[:q] * self.eliminated.inverse[:q]).max(axis=0)
        some = np.flatnonzero((closeness > (EPS / self.resolution) ** 2) & (self.df > 0))
        if len(some):
            within[some] = self.rank_as_stored(some) < self.rank[some]
        return within

    # Errors

    @cached_property
    def roundoff(self) -> Floats:
        """u, for each fit or for all."""
        return self.grams.layout.roundoff(self.count)

    @cached_property
    def contraction(self) -> Floats:
        return self.roundoff * self.eliminated.amplification

    @cached_property
    def load(self) -> Floats:
        return self.roundoff * self.of_targets(self.eliminated.load)

    @property
    def _remainder(self) -> Floats:
        """The least value of the objective, with any penalty."""
        return self.of_targets(self.eliminated.remainder)

    @cached_property
    def _exact(self) -> Bools:
        """Which targets are known to have no residual. Two floats cannot tell it from a small one."""
        exact: Bools = self.load == 0
        if self.grams.layout.parts == 1:
            return exact
        exact |= (self.df <= 0) & (not self.model.alpha)
        if self.grams.layout.parts == 2:
            return exact
        # A far origin of next to no weight inflates the load. Zero must still be within the rounding of y.
        size = self.of_targets(self.eliminated.centred if self.model.intercept else self.eliminated.diagonal)
        unseen = _ZERO * self.load
        return exact | ((self._remainder <= unseen) & (unseen <= EPS * EPS * size))

    @cached_property
    def rss(self) -> Floats:
        """Shape (k, ·)."""
        rss = self._remainder
        if self.model.alpha:
            rss = rss - (penalties(self.model, self.exponent)[:, None] * self.parameters[1:] ** 2).sum(axis=0)
        return np.where(self._exact, 0.0, np.maximum(rss, 0.0))

    @cached_property
    def out_of_range(self) -> Bools:
        found = self.eliminated
        within = (np.maximum(found.largest, found.weight) < RANGE) & (
            np.minimum(found.least, found.weight) > 1 / RANGE
        )
        return np.asarray((self.count > 0) & ~within)

    @cached_property
    def inexact(self) -> Bools:
        """Which fits may lack digits. The goal is strict while another float is at hand."""
        parts = self.grams.layout.parts
        goal = RSS_GOAL if parts > 2 else GOAL
        remainder = self._remainder
        # A coefficient is measured against √((H⁻¹)ⱼⱼ·rss / scale): its standard error.
        scale = np.maximum(self.df, 1.0)
        if parts == 1:
            # Or, as in `Accuracy.relative`, against what moves y by at most a sixteenth of the residual.
            scale = np.minimum(scale, 16**2 * self.eliminated.amplification)
        close = self.contraction * self.load * scale <= GOAL**2 * remainder
        sound = (self._exact | (close & (self.load <= goal * remainder))).all(axis=0) & (
            self.contraction <= GOAL
        )
        # A pivot is rightly passed over only if the sums are finer than the noise of the columns.
        coarse = (parts == 1) | (16 * self.roundoff * self.eliminated.coarseness > 1)
        if parts == 1 and not self.model.intercept:  # The same goes for `has_constant`.
            sound &= self.roundoff * self.eliminated.load[0] <= goal * self.eliminated.remainder[0]
        return np.asarray((self.count > 0) & (~sound | ((self.rank < self.model.q) & coarse)))

    @property
    def is_settled(self) -> Bools:
        """Which matrices are off by under the share `_SETTLED` in every direction.

        Further rows only add to each direction. So the errors of these sums cannot harm a fit that has more.
        """
        found = self.eliminated
        others = (self.roundoff * found.load <= _SETTLED * found.remainder).all(axis=0)
        full = self.rank == self.model.q
        return np.asarray(full & others & (self.contraction <= _SETTLED) & ~self.out_of_range)

    @property
    def safe_gap(self) -> Floats:
        """The least 1 - h of a row that leaves robust errors their digits; -∞ where no more are to be had.

        A leverage is off by ``contraction``, a residual by √(contraction·load), and 1 - h divides both.
        """
        if self.grams.layout.parts > 2:
            return np.full(len(self.grams), -np.inf)
        of_noise = np.where(self.load > 0, self.load * self.df / self._remainder, 0.0).max(axis=0)
        error = self.contraction + np.sqrt(self.contraction * of_noise)
        return np.where(self.df > 0, _GAP_MARGIN * error / GOAL, -np.inf)

    # Results

    def noise_scale(self, df: Floats | None = None) -> Floats:
        """Return √(rss / df), or NaN without degrees of freedom."""
        df = self.df if df is None else df
        return np.sqrt(self.rss / np.where(df > 0, df, np.nan))

    def classical_stderr(self) -> Floats:
        scale = self.noise_scale() * (np.nan if self.model.alpha else 1.0)
        return np.sqrt(self.variances)[:, None] * scale

    def total_squares(self) -> Floats:
        """Return the rss of the model without columns, or of the mean where the columns span a constant."""
        return self.of_targets(np.where(self.has_constant, self.eliminated.centred, self.eliminated.diagonal))

    def table(self, stderr: Floats, out: Floats | None = None) -> Floats:
        """Return the parameters, their standard errors, R² and the count, one below the other."""
        model = self.model
        size = (1 + model.p) * model.k
        table = np.empty((model.table_width, len(self.grams))) if out is None else out
        pairs = table[: 2 * size].reshape(2, 1 + model.p, model.k, -1)
        pairs[0] = self.parameters
        pairs[1] = stderr
        if self.exponent.any():
            np.ldexp(pairs, self.exponent[model.targets] - self.units()[:, None], out=pairs)
        if not model.intercept:
            pairs[1, 0] = np.nan
        total = self.total_squares()
        table[2 * size : -1] = 1 - self.rss / np.where(total > 0, total, np.nan)
        table[-1] = self.count
        if self.undetermined.any():
            np.copyto(pairs, np.nan, where=self.undetermined[:, None])
            table[:-1, self.undetermined[1 - model.intercept :].all(axis=0)] = np.nan
        table[:-1, self.out_of_range] = np.nan
        return table

    def units(self) -> Ints:
        """Return the exponents of the columns of [1, x]."""
        units = self.exponent[: 1 + self.model.p].copy()
        units[0] = 0
        return units
