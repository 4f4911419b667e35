"""Leave-one-out for ridge regression, in closed form.

Let the columns of U be an orthonormal basis of √w·[1, X] in which ridge keeps a share 1 - sⱼ of each
component cⱼ of √w·y. Under least squares, row i has the weighted residual eᵢ and the leverage 1 - gᵢ. Left
out, its weighted residual is

    (eᵢ + Σⱼ Uᵢⱼ·sⱼ·cⱼ) / (gᵢ + Σⱼ Uᵢⱼ²·sⱼ).

Where the leverage is near 1, both g and e are lost to cancellation. The hat matrix H = UUᵀ is a projection
that annuls e, so they follow from the other rows: gᵢ = Σ Hᵢⱼ²/Hᵢᵢ and eᵢ = -Σ Hᵢⱼ·eⱼ/Hᵢᵢ, over j ≠ i.

A row that far outweighs the others, by its weight or its values, also needs the digits of its small Uᵢⱼ. The
rounding of U only changes each row of X in its last digit, but leaves UᵀU a little off I. So one more read
finds UᵀU, and each column is freed of those that ridge shrinks less, which hardly changes the penalty.
Where even that leaves too few digits, the rows of high leverage are left out by `Refits`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from ..._backends import NUMPY, Backend, Block, backend_of
from ..._errors import AccuracyWarning, correct_digits, warn
from ..._model.linear import LinearModel
from ..._numerics.double import Double, led_by
from ..._numerics.lapack import invert
from ..._numerics.norms import norm, norms
from ..._reductions.passes import reduce_to_factor
from ..._solvers.accuracy import EXACT_FIT, RSS_GOAL
from ..._solvers.paths import RidgePath
from ..._sources.dataset import Dataset
from ..._types import EPS, Array, Bools, Floats, Ints
from ..evaluation import residuals
from ..refine import refine
from .held_out import fits_almost_exactly, fits_exactly, rounding_of
from .refits import Refits, rows_to_refit
from .training import warn_if_rough
from .whitening import WHITENED_NOISE, Whitening, is_worth_whitening

_LEAST_GAP = 1e-3  # below which 1 less a leverage has lost too many digits
_ENTRY_GOAL = RSS_GOAL / 16
_MAX_NOISE = 1e-2  # past which UᵀU may be singular; a warning tells of such data
_MAX_RESULTS = 2048  # residuals of one row that are held at once
_LEAST_ROWS = 512
_BLOCK_VALUES = 2**18  # of U
_NO_PENALTY = 1e-100  # α·σ² that stands for α = 0: a row of leverage 1 has a residual only in the limit


@dataclass(frozen=True)
class Rows:
    """Some rows in the basis, on any device."""

    U: Array
    gaps: Array
    """g, as a column."""
    errors: Array
    """e, of shape (n, k)."""
    positions: Ints
    """In the input; on the host."""

    def __add__(self, other: Rows) -> Rows:
        """Join rows that are on the host."""
        return Rows(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def some(self, backend: Backend, rows: Ints) -> Rows:
        listed = backend.from_host(rows, self.U)
        return self.moved(lambda array: backend.take(array, listed), self.positions[rows])

    def moved(self, move: Callable[[Array], Array], positions: Ints) -> Rows:
        return Rows(U=move(self.U), gaps=move(self.gaps), errors=move(self.errors), positions=positions)

    def denominators(self, backend: Backend, shares: Floats) -> Array:
        return self.gaps + backend.product(self.U * self.U, backend.from_host(shares, self.U))

    def left_out(self, backend: Backend, shares: Floats, components: Floats) -> Iterator[Array]:
        """Yield the weighted residuals as (n, some alphas, k), for s of shape (r, c) and c of (r, k)."""
        xp = backend.xp
        n = len(self.positions)
        r, k = components.shape
        denominators = self.denominators(backend, shares)
        step = max(_MAX_RESULTS // k, 1)
        for start in range(0, shares.shape[1], step):
            some = slice(start, min(start + step, shares.shape[1]))
            lost = (shares[:, some, None] * components[:, None]).reshape(r, (some.stop - start) * k)
            values = xp.reshape(backend.product(self.U, backend.from_host(lost, self.U)), (n, -1, k))
            values += self.errors[:, None, :]
            values /= denominators[:, some, None]
            yield values

    def squares(self, backend: Backend, shares: Floats, components: Floats) -> Floats:
        """Return the sums of their squares, of shape (c, k)."""
        parts = [
            backend.to_host(backend.column_squares(backend.xp.reshape(values, (values.shape[0], -1))))
            for values in self.left_out(backend, shares, components)
        ]
        return np.concatenate(parts).reshape(shares.shape[1], -1)


def lost_shares(sigma: Floats, alphas: Floats) -> Floats:
    """Return s = ασ²/(1 + ασ²), of shape (r, c), where 1/σ is a singular value of X."""
    if not len(sigma):
        return np.zeros((0, len(alphas)))
    with np.errstate(over="ignore", divide="ignore"):
        least = _NO_PENALTY * (sigma[:, None] / sigma.max()) ** 2
        return np.asarray(1 / (1 + 1 / np.maximum((sigma[:, None] * np.sqrt(alphas)) ** 2, least)))


@dataclass(frozen=True)
class _Basis:
    """From a block to its `Rows`."""

    linear: LinearModel
    """Of least squares."""
    whitening: Whitening | None
    """Its columns then stand for X in the next two."""
    shift: Floats
    directions: Floats
    """U = √w·[1, X - shift]·directions."""
    units: Floats
    """Powers of two by which the targets are multiplied, so that their squares are in range."""
    has_residual: Bools
    """False for a target that least squares fits exactly."""
    exactly: bool
    """Whether the residuals are so small that they need double-double arithmetic."""
    correction: Floats | None = None
    """It makes the columns of the rounded U orthonormal."""

    def spans(self, block: Block) -> Iterator[tuple[Block, Array]]:
        """Yield one span after another, with its rows of U."""
        backend = backend_of(block)
        width = max(self.directions.shape[1], block.k, 256)
        for span in block.split(max(backend.piece_values // width, _LEAST_ROWS)):
            columns = span if self.whitening is None else self.whitening.columns(span)
            U = backend_of(columns).predict(
                columns.with_targets(), columns.local(self.shift), self.directions
            )
            U = _weighted(span, U)
            if self.correction is not None:
                U = backend.product(U, backend.from_host(self.correction, U))
            yield span, U

    def rows(self, block: Block) -> Iterator[tuple[Rows, Rows]]:
        """Yield the ordinary rows, and those of high leverage, of one span after another."""
        backend = backend_of(block)
        for span, U in self.spans(block):
            errors = residuals(self.linear, span, self.units * self.has_residual, self.exactly)
            errors = _weighted(span, errors)
            gaps = 1 - backend.column_squares(U.T)
            found = Rows(U=U, gaps=gaps[:, None], errors=errors, positions=positions_of(span))
            high = backend.to_host(gaps) < _LEAST_GAP
            ordinary = found.some(backend, np.flatnonzero(~high)) if high.any() else found
            yield ordinary, found.some(backend, np.flatnonzero(high))


def _weighted(block: Block, values: Array) -> Array:
    backend = backend_of(block)
    return values if block.w is None else values * backend.xp.sqrt(backend.as_float64(block.w))[:, None]


def block_rows(width: int) -> int:
    """A block's result is small and its work is large, so blocks are short, and few rows use all threads."""
    return max(_BLOCK_VALUES // width, _LEAST_ROWS)


def positions_of(block: Block) -> Ints:
    """Return each row's place in the input, in a pass with offsets."""
    within = np.arange(block.n) if block.kept is None else backend_of(block).to_host(block.kept)
    return np.asarray(block.offset + within.astype(np.int64))


@dataclass(frozen=True)
class _Scores:
    squares: Floats
    """Of the ordinary rows."""
    high: Rows
    kept: list[tuple[Ints, Floats]]
    """If they are asked for: the positions and residuals of the ordinary rows."""

    def __add__(self, other: _Scores) -> _Scores:
        return _Scores(
            squares=self.squares + other.squares, high=self.high + other.high, kept=self.kept + other.kept
        )


class LeaveOneOut:
    """Each call reads the data, and the first more often if there are rows of leverage near 1.

    A fit that is almost exact is refined first. So is an ill-conditioned one, whose columns are whitened too.
    """

    def __init__(self, data: Dataset, ridge: RidgePath) -> None:
        scaled = ridge.scaled
        self._data = data
        self._weight = scaled.factor.moments.weight
        self._rows = block_rows(len(data.schema.names))
        """In a block. It is the same in each read, and so is the rounding of U."""
        self._high: Rows | None = None
        self._ridge = ridge
        self._refits: Refits | None = None
        self._worst: Ints = np.arange(0)
        """The rows of high leverage that are refitted."""
        self._lost = 0.0
        self._dropped = ridge.dropped
        self._dropped_share = 0.0
        plain = ridge.plain
        if is_worth_whitening(plain):
            whitening = Whitening.of(plain)
            factor = reduce_to_factor(data.transformed(whitening.columns), "tsqr")
            slopes, sigma, components = ridge.components_in(
                factor.about(scaled.intercept), lambda B: whitening.slopes(Double.of(B[None]))[0]
            )
            self._noise = WHITENED_NOISE
            if self._dropped:
                # Past the independent columns, this factor shows what X leaves of them without its rounding.
                C = whitening.slopes(
                    Double.of(np.ldexp(self._dropped.slopes, -whitening.exponent[:, None])[None])
                )
                left = factor.about(scaled.intercept)[len(whitening.independent) :, : scaled.p] @ C[0]
                self._dropped = replace(self._dropped, length=norm(left.ravel()))
        else:
            warn_if_rough([plain])
            whitening = None
            factor = plain.factor
            slopes, sigma, components = ridge.components()
            self._noise = plain.accuracy.contraction + 8 * EPS
        mean = factor.moments.mean[: scaled.p] if scaled.intercept else Double.of(np.zeros(scaled.p))
        directions = led_by(-mean.lo @ slopes, slopes)
        if scaled.intercept:
            directions = np.column_stack([np.eye(1 + scaled.p, 1) / math.sqrt(self._weight), directions])
        units = np.ldexp(1.0, -scaled.exponent[scaled.p :])
        exact = fits_exactly(plain)
        self._zero = np.where(exact, rounding_of(plain), 0.0)
        almost = whitening is not None or bool((fits_almost_exactly(plain) & ~exact).any())
        refined = refine(data, plain, fully=whitening is not None) if almost else plain
        self._basis = _Basis(
            linear=refined.linear,
            whitening=whitening,
            shift=mean.hi,
            directions=directions,
            units=units,
            has_residual=~exact,
            exactly=almost,
        )
        if almost:
            self._zero = np.maximum(self._zero, rounding_of(plain, EXACT_FIT))
        self._sigma = sigma
        self._unpenalised = ((int(scaled.intercept), 0), (0, 0))
        self._components = np.pad(components * units, self._unpenalised)

    def errors(self, alphas: Floats) -> Floats:
        """Return the root mean squared error, of shape (c, 1, k)."""
        squares = self._read(alphas, keep=False).squares
        errors = np.sqrt(squares / self._weight)[:, None] / self._basis.units
        return np.where(errors <= self._zero, 0.0, errors)

    def residuals(self, alphas: Floats) -> tuple[Ints, Floats]:
        """Return the positions of the observations, and √w times their residuals, of shape (n, c, k)."""
        positions, values = map(np.concatenate, zip(*self._read(alphas, keep=True).kept, strict=True))
        return positions, values / self._basis.units

    def warn(self) -> None:
        if self._refits is not None:
            self._refits.held_out.warn()
        self._ridge.warn()
        if self._dropped_share > RSS_GOAL:
            warn(
                f"The errors of the smallest alphas may have only {correct_digits(self._dropped_share)} "
                "correct digits, since some columns depend on each other only up to rounding. Use folds, or "
                "larger alphas.",
                AccuracyWarning,
            )
        if self._lost > RSS_GOAL:
            warn(
                f"The errors of the smallest alphas may have only {correct_digits(self._lost)} correct "
                "digits, since many rows each determine a coefficient alone, beside columns that vary far "
                "less or nearly depend on each other. Use folds, or larger alphas.",
                AccuracyWarning,
            )

    def _read(self, alphas: Floats, keep: bool) -> _Scores:
        if self._dropped:
            share = self._dropped.share(alphas[self._dropped.are_held(alphas)])
            self._dropped_share = max(self._dropped_share, share)
        shares = np.pad(lost_shares(self._sigma, alphas), self._unpenalised)
        work = partial(_scores, self._basis, shares, self._components, keep)
        found = self._data.reduce(work, _Scores.__add__, "Leaving one out", offsets=keep, max_rows=self._rows)
        if not len(found.high.positions):
            return found
        if self._high is None:
            self._high = self._mended(found.high)
        high = replace(self._high, positions=found.high.positions)
        if self._basis.correction is None and self._needs_small_entries(high, shares):
            self._orthonormalise()
            return self._read(alphas, keep)
        scores = _scores_of(NUMPY, high, high, shares, self._components, keep)
        if _relative_error(high, shares, self._components, found.squares + scores.squares) > RSS_GOAL:
            values = self._refitted(high, shares, alphas, found.squares)
            scores = replace(scores, squares=(values**2).sum(axis=0), kept=[(high.positions, values)])
        return found + scores

    def _refitted(self, high: Rows, shares: Floats, alphas: Floats, of_ordinary: Floats) -> Floats:
        """Return the residuals of the rows. If only the worst are refitted, they tell the others' error."""
        if self._refits is None:
            count = rows_to_refit(self._data, len(high.positions))
            self._worst = np.argsort(high.denominators(NUMPY, shares).min(axis=1))[:count]
            numbers = partial(_places_among, self._basis, high.U[self._worst])
            self._refits = Refits(self._data, self._ridge, count, numbers)
        least = _NO_PENALTY / self._sigma.max() ** 2 if self._ridge.standardize else 0.0
        refitted = self._refits.residuals(np.maximum(alphas, least)) * self._basis.units
        values = np.concatenate(list(high.left_out(NUMPY, shares, self._components)), axis=1)
        noise = norms(values[self._worst] - refitted, 0) * math.sqrt(len(values) / len(refitted) - 1)
        values[self._worst] = refitted
        self._lost = max(self._lost, _largest_share(noise, of_ordinary + (values**2).sum(axis=0)))
        return values

    def _needs_small_entries(self, high: Rows, shares: Floats) -> bool:
        """Tell whether the error of U shows beside the root of a row's denominator."""
        errors = self._noise * np.sqrt(shares.max(axis=0, initial=0.0))
        shows = errors > _ENTRY_GOAL * np.sqrt(high.denominators(NUMPY, shares))
        return bool(self._noise < _MAX_NOISE and shows.any())

    def _orthonormalise(self) -> None:
        products = self._data.reduce(partial(_products, self._basis), add, "Leverages", max_rows=self._rows)
        r = len(products)
        order = np.argsort(np.pad(self._sigma, self._unpenalised[0]), stable=True)
        correction = np.empty((r, r))
        correction[np.ix_(order, order)] = invert(np.linalg.cholesky(products[np.ix_(order, order)]).T)
        self._basis = replace(self._basis, correction=correction)
        self._components = correction.T @ products[:, r:]
        self._high = None

    def _mended(self, high: Rows) -> Rows:
        work = partial(_hat_sums, self._basis, high.U)
        sums = self._data.reduce(work, add, "Leverages", max_rows=self._rows)
        H = high.U @ high.U.T
        own = H.diagonal()[:, None].copy()
        np.fill_diagonal(H, 0.0)
        gaps = (sums[:, :1] + (H * H).sum(axis=1, keepdims=True)) / own
        errors = -(sums[:, 1:] + H @ high.errors) / own
        # What is left of g may be no more than the rounding of H. The leverage is then exactly 1.
        is_real = gaps > len(H) * self._noise**2
        return replace(high, gaps=gaps * is_real, errors=errors * is_real)


def _relative_error(high: Rows, shares: Floats, components: Floats, squares: Floats) -> float:
    """Return that of the sums of squares. U is off by eps, which a small denominator magnifies."""
    gain = norms(1 / high.denominators(NUMPY, shares), 0)[:, None]
    return _largest_share(EPS * gain * np.sqrt(shares.T**2 @ components**2), squares)


def _largest_share(noise: Floats, squares: Floats) -> float:
    return float(np.divide(noise, np.sqrt(squares), out=np.zeros_like(noise), where=squares > 0).max())


def _scores(basis: _Basis, shares: Floats, components: Floats, keep: bool, block: Block) -> _Scores:
    backend = backend_of(block)
    first, *others = (_scores_of(backend, *each, shares, components, keep) for each in basis.rows(block))
    return sum(others, first)


def _scores_of(
    backend: Backend, rows: Rows, high: Rows, shares: Floats, components: Floats, keep: bool
) -> _Scores:
    squares = np.zeros((shares.shape[1], components.shape[1]))
    kept = []
    if len(rows.positions) and keep:
        parts = map(backend.to_host, rows.left_out(backend, shares, components))
        values = np.concatenate(list(parts), axis=1)
        squares = (values**2).sum(axis=0)
        kept = [(rows.positions, values)]
    elif len(rows.positions):
        squares = rows.squares(backend, shares, components)
    on_host = high.moved(lambda array: np.array(backend.to_host(array)), high.positions)
    return _Scores(squares=squares, high=on_host, kept=kept)


def _products(basis: _Basis, block: Block) -> Floats:
    """Return Uᵀ·[U, √w·y]."""
    backend = backend_of(block)
    no_slopes = replace(basis.linear, coef=basis.linear.coef * 0.0)
    total = np.zeros(())
    for span, U in basis.spans(block):
        y = _weighted(span, residuals(no_slopes, span, basis.units))
        total = total + backend.to_host(backend.product(U.T, backend.xp.concat([U, y], axis=1)))
    return total


def _places_among(basis: _Basis, high: Floats, block: Block) -> Ints:
    """Return each row's place among those of high leverage, or their count. Only Hᵢᵢ is near 1."""
    backend = backend_of(block)
    on_device = backend.from_host(high.T, block.y)
    places = []
    for _, U in basis.spans(block):
        H = backend.to_host(backend.product(U, on_device))
        places.append(np.where(H.max(axis=1) > 0.5, H.argmax(axis=1), len(high)))
    return np.concatenate(places)


def _hat_sums(basis: _Basis, high: Floats, block: Block) -> Floats:
    """Return Σ Hᵢⱼ² and then Σ Hᵢⱼ·eⱼ over the ordinary rows j, for each row i of high leverage."""
    backend = backend_of(block)
    on_device = backend.from_host(high.T, block.y)
    sums = np.zeros((len(high), 1 + block.k))
    for rows, _ in basis.rows(block):
        H = backend.product(rows.U, on_device)
        sums[:, 0] += backend.to_host(backend.column_squares(H))
        sums[:, 1:] += backend.to_host(backend.product(H.T, rows.errors))
    return sums
