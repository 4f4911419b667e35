"""The errors of candidates on the held-out folds, with their digits however small they are.

In a factor of [X y], a residual y - Xb is off by about eps times its load ‖(y, x₁b₁, …, x_p·b_p)‖. That costs
an almost exact fit its digits. The folds are then read again with y - X·base in place of y, for slopes `base`
that fit as well, in double-double arithmetic. There b has become b - base, whose load is as small as its
error. One step of refinement, from that factor of the training rows, removes the rounding of b itself.

Nearly dependent columns cost digits however large the residuals are. That read then has their `Whitening` in
place of X, and refinement takes a few steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..._backends import Block
from ..._errors import AccuracyWarning, correct_digits, warn
from ..._model.factor import RFactor
from ..._model.linear import LinearModel
from ..._numerics.double import Double
from ..._numerics.norms import norms
from ..._reductions.passes import reduce_to_factor
from ..._solvers.accuracy import EXACT_FIT, GRAM_MARGIN, QR_MARGIN, RSS_GOAL
from ..._solvers.ols import least_squares
from ..._solvers.paths import Path, Residuals
from ..._solvers.solution import AssessedSolution
from ..._sources.dataset import Dataset
from ..._sources.origins import beside_residuals
from ..._types import EPS, Bools, Floats, Ints
from ..evaluation import residuals
from .training import Folds, pooled, warn_if_rough
from .whitening import Whitening, can_whiten, is_worth_whitening, misfit_of

_ROUNDING = 16 * EPS
"""The share of its load that QR leaves of an exact combination of the columns. Measured: 1 to 4 eps, and up
to 12 where values repeat. An exact fit that leaves more costs a read."""

_MAX_LOAD = 2**8  # times y. Where terms cancel by more, their rounding could hide a real residual.
_MAX_STEPS = 8

_FEWER_COLUMNS = "Leave out a column that nearly depends on others."
_READ_AGAIN = "A second read mends it: give the rows as arrays, tables or files."

Step = Callable[[Ints, Floats, Residuals], Floats]
"""From some candidates' indexes, slopes and residuals, to the changes that make those slopes exact."""


def _steps_of(path: Path, alphas: Floats) -> Step:
    return lambda chosen, slopes, left: path.steps(alphas[chosen], slopes, left)


class HeldOut:
    """Scores one fold after another. What it reads for one serves the next, as far as it can."""

    def __init__(self, folds: Folds, may_whiten: bool = True) -> None:
        self.folds = folds
        self._may_whiten = may_whiten and folds.reread is not None
        self._last: _Rebased | None = None
        self._worst = 0.0

    def errors(self, fold: int, path: Floats, step: Step, dropped: float = 0.0) -> Floats:
        """Return the root mean squared errors, of shape (c, k), for slopes (c, p, k) from training.

        ``dropped`` is their `Path.dropped_share`.
        """
        folds = self.folds
        trained = folds.training[fold]
        split = _Split(
            training=trained.factor, held_out=folds.held_out[fold], intercept=trained.scaled.intercept
        )
        errors = split.errors(path)
        noise = split.noise(path)
        # Far from the training rows, a residual magnifies their noise and their rounding alike.
        least = errors
        if self._shows_its_noise(trained) and noise.is_rough(_residual(trained)).any():
            least = np.minimum(errors, replace(split, held_out=split.training).errors(path))
        rough = noise.is_rough(least)
        if folds.reread is None and can_whiten(trained):
            self._worst = max(self._worst, dropped)
        if len(trained.system.rank.dependent) and not (noise.is_squared or self._shows_its_noise(trained)):
            # The minimum norm is off by κ·eps of the load, which shows in rows that break a dependence.
            magnified = trained.accuracy.contraction / EPS * noise.relative(errors)
            dropped = max(dropped, magnified.max() / QR_MARGIN)
        whiten = self._may_whiten and is_worth_whitening(trained, dropped)
        if whiten:
            rough |= ~self._exact
        if not rough.any():
            return errors

        exact = self._exact
        mend = partial(_Rebased.errors, fold=fold, path=path, step=step)
        if (rough & exact).any():
            zero = least <= _ROUNDING * noise.load
            some = rough & exact & ~zero
            errors = np.where(exact & zero, 0.0, errors)
            errors = np.where(some, mend(_Rebased.of_exact_fit(folds), some=some)[0], errors)
            rough &= ~exact
        if not rough.any():
            return errors
        if folds.reread is None:
            self._worst = max(self._worst, noise.relative(least)[rough].max())
            return errors

        floor = EXACT_FIT * noise.load
        # Among dependent columns, slopes far from the base may fit as well. Whitened, they lie near it.
        whiten |= self._may_whiten and bool(len(trained.system.rank.dependent)) and can_whiten(trained)
        last = self._last if self._last and self._last.suits(trained if whiten else None) else None
        found, relative = (errors, np.inf) if last is None else mend(last, some=rough)
        if (rough & (found > floor) & (relative > RSS_GOAL)).any() or last is None:
            best = np.where(rough, errors, np.inf).argmin(axis=0)
            self._last = _Rebased.read(folds, fold, path[best, :, np.arange(len(best))].T, whiten)
            found, relative = mend(self._last, some=rough)
        self._worst = max(self._worst, np.where(rough & (found > floor), relative, 0.0).max())
        return np.where(rough, found * (found > floor), errors)

    def errors_of(self, fold: int, path: Path, alphas: Floats, slopes: Floats) -> Floats:
        """Return the `errors` of the slopes that a path has given for some alphas."""
        return self.errors(fold, slopes, _steps_of(path, alphas), path.dropped_share(alphas))

    def whitens(self, trained: AssessedSolution) -> bool:
        return self._may_whiten and is_worth_whitening(trained)

    @cached_property
    def _exact(self) -> Bools:
        return fits_exactly(self.folds.whole)

    def _shows_its_noise(self, trained: AssessedSolution) -> bool:
        """Tell whether a training set has rows to spare, and determines all that the whole data does."""
        rank = len(trained.system.rank.independent)
        return _has_spare_rows(trained) and rank >= len(self.folds.whole.system.rank.independent)

    def lost(self) -> float:
        """Return the worst relative error that a mean squared error has kept, since the last call."""
        worst = self._worst
        self._worst = 0.0
        return worst

    def warn(self) -> None:
        warn_of_small_errors(self.lost(), _FEWER_COLUMNS if self.folds.reread else _READ_AGAIN)


def refined_path(path: Path, data: Dataset | None, alphas: Floats, slopes: Floats) -> Floats:
    """Refine the slopes of some alphas on all rows, in one read, if the columns are nearly dependent."""
    if data is None or not is_worth_whitening(path.plain, path.dropped_share(alphas)):
        return slopes
    whitening = Whitening.of(path.plain)
    base = path.plain.slopes()
    change = partial(_with_residuals, _model_of(path.plain, base), whitening)
    factor = reduce_to_factor(data.transformed(change), "tsqr")
    split = _Split(training=factor, held_out=factor, intercept=path.scaled.intercept)
    return np.asarray(
        _refined(whitening, split, base, slopes, _steps_of(path, alphas), np.arange(len(alphas))).hi
    )


def errors_of_least_squares(folds: Folds) -> Floats:
    """Return the root mean squared error on each fold, over all targets."""
    held_out = HeldOut(folds)

    def of_fold(fold: int, plain: AssessedSolution) -> Floats:
        return held_out.errors(fold, plain.slopes()[None], lambda _, __, left: left.steps(plain))

    errors = np.vstack([of_fold(fold, plain) for fold, plain in enumerate(folds.training)])
    warn_if_rough([plain for plain in folds.training if not held_out.whitens(plain)])
    held_out.warn()
    return pooled(errors)


def warn_of_small_errors(relative: float, remedy: str = _FEWER_COLUMNS) -> None:
    if relative <= RSS_GOAL:
        return
    warn(
        f"Some errors of the folds may have only {correct_digits(relative)} correct digits, since "
        f"they are tiny beside the terms of the fit. {remedy}",
        AccuracyWarning,
    )


def fits_exactly(plain: AssessedSolution) -> Bools:
    """Tell which targets are a combination of the columns, but for the rounding of the factor."""
    is_telling = plain.factor.method == "tsqr" and _has_spare_rows(plain)
    scaled = plain.scaled
    size = np.ldexp(scaled.norms, scaled.exponent)[scaled.p :] / math.sqrt(plain.factor.moments.weight)
    rounding = np.minimum(rounding_of(plain), _ROUNDING * _MAX_LOAD * size)
    return np.asarray((_residual(plain) <= rounding) & is_telling)


def fits_almost_exactly(plain: AssessedSolution) -> Bools:
    """Tell which targets have residuals that lack their digits in float64."""
    noise = _Noise.of([plain.factor], plain.scaled.intercept, plain.slopes()[None])
    return np.asarray(noise.is_rough(_residual(plain))[0] & _has_spare_rows(plain))


def rounding_of(plain: AssessedSolution, share: float = _ROUNDING) -> Floats:
    """Return a share of each target's load: by default, what counts as zero if it `fits_exactly`."""
    return np.asarray(share * _Noise.of([plain.factor], plain.scaled.intercept, plain.slopes()[None]).load[0])


def _has_spare_rows(plain: AssessedSolution) -> bool:
    return plain.factor.moments.n > len(plain.system.rank.independent) + plain.scaled.intercept


def _residual(plain: AssessedSolution) -> Floats:
    """Return the root mean squared residual of each target."""
    scaled = plain.scaled
    return np.asarray(
        np.ldexp(np.sqrt(plain.rss) / math.sqrt(plain.factor.moments.weight), scaled.exponent[scaled.p :])
    )


@dataclass(frozen=True, kw_only=True)
class _Noise:
    load: Floats
    """Of each candidate and target, as a root mean square."""
    is_squared: bool
    """Whether the factors come from XᵀX, which rounds the squares of the residuals."""

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(factors: list[RFactor], intercept: bool, path: Floats) -> _Noise:
        sizes = np.max(
            [
                (each.centred_norms if intercept else each.raw_norms()) / math.sqrt(each.moments.weight)
                for each in factors
            ],
            axis=0,
        )
        p = path.shape[1]
        load = np.hypot(sizes[p:], norms(sizes[:p, None] * path, 1))
        return _Noise(load=np.where(np.isfinite(load), load, 0.0), is_squared=factors[0].method == "gram")

    @np.errstate(all="ignore")
    def relative(self, errors: Floats) -> Floats:
        """Return the relative error of their squares, as `Accuracy.of_rss` does."""
        ratio = np.where(self.load > 0, self.load / errors, 0.0)
        return np.asarray(EPS * ratio * (GRAM_MARGIN * ratio if self.is_squared else QR_MARGIN))

    def is_rough(self, errors: Floats) -> Bools:
        return self.relative(errors) > RSS_GOAL


@dataclass(frozen=True, kw_only=True)
class _Split:
    training: RFactor
    held_out: RFactor
    intercept: bool

    def _rows(self, factor: RFactor) -> Floats:
        """Return rows of [X y] whose residuals have the root mean square of the factor's as their norm."""
        # The fit passes through the training means, so the last row gives the mean of the residuals.
        mean = factor.moments.mean - self.training.moments.mean if self.intercept else factor.moments.mean
        return np.vstack([factor.R / np.sqrt(factor.moments.weight), mean.hi])

    def errors(self, path: Floats) -> Floats:
        count, p, k = path.shape
        R = self._rows(self.held_out)
        fitted = (R[:, :p] @ path.transpose(1, 0, 2).reshape(p, count * k)).reshape(len(R), count, k)
        fitted -= R[:, None, p:]
        return norms(fitted.reshape(len(R), count * k), 0).reshape(count, k)

    def column_sizes(self) -> Floats:
        """Return the norms of the training columns; or more, where held-out rows have larger values."""
        rows = np.vstack([self._rows(self.training), self._rows(self.held_out)])[:, : self.training.p]
        return norms(rows, 0) * math.sqrt(self.training.moments.weight)

    def noise(self, path: Floats) -> _Noise:
        return _Noise.of([self.training, self.held_out], self.intercept, path)

    def residuals(self, path: Floats) -> Residuals:
        """Return those of the training rows."""
        return Residuals.of(self.training.about(self.intercept), path)


@dataclass(frozen=True, kw_only=True)
class _Rebased:
    """The folds with y - X·base in place of y."""

    base: Floats
    split: Callable[[int], _Split]
    whitening: Whitening | None = None
    """If the folds also have other columns in place of X."""

    @staticmethod
    def read(folds: Folds, fold: int, base: Floats, whiten: bool) -> _Rebased:
        """Take the residuals of a fit through the means of one training set."""
        assert folds.reread is not None
        scaled = folds.training[fold].scaled
        whitening = Whitening.of(folds.training[fold]) if whiten else None
        change = partial(_with_residuals, _model_of(folds.training[fold], base), whitening)
        training, held_out = folds.reread(lambda data: data.transformed(change))
        return _Rebased(
            base=base,
            split=lambda fold: _Split(
                training=training[fold], held_out=held_out[fold], intercept=scaled.intercept
            ),
            whitening=whitening,
        )

    @staticmethod
    def of_exact_fit(folds: Folds) -> _Rebased:
        """Least squares leaves nothing of y, so that no read is needed."""

        def split(fold: int) -> _Split:
            return _Split(
                training=_without_targets(folds.training[fold].factor),
                held_out=_without_targets(folds.held_out[fold]),
                intercept=folds.whole.scaled.intercept,
            )

        return _Rebased(base=folds.whole.slopes(), split=split)

    def suits(self, ill_conditioned: AssessedSolution | None) -> bool:
        """A whitening serves the training sets that have the same independent columns."""
        if self.whitening is None or ill_conditioned is None:
            return self.whitening is None and ill_conditioned is None
        return np.array_equal(self.whitening.independent, ill_conditioned.system.rank.independent)

    @np.errstate(all="ignore")
    def errors(self, *, fold: int, path: Floats, step: Step, some: Bools) -> tuple[Floats, Floats]:
        """Return the errors, and the relative errors of their squares. Only ``some`` of either are meant."""
        errors, relative = np.zeros((2, *some.shape))
        chosen = np.flatnonzero(some.any(axis=1))
        if not len(chosen):
            return errors, relative
        split = self.split(fold)
        misfit = 0.0
        if self.whitening is None:
            changes = path[chosen] - self.base
            changes += step(chosen, path[chosen], split.residuals(changes))
        else:
            slopes = _refined(self.whitening, split, self.base, path, step, chosen)
            changes = self.whitening.slopes(slopes - self.base)
            independent = split.training.columns(np.arange(len(self.whitening.independent)))
            misfit = misfit_of(least_squares(independent, split.intercept))
        errors[chosen] = split.errors(changes)
        relative[chosen] = split.noise(changes).relative(errors[chosen]) + misfit
        return errors, relative


def _refined(
    whitening: Whitening,
    split: _Split,
    base: Floats,
    path: Floats,
    step: Step,
    chosen: Ints,
) -> Double:
    """Return the exact slopes of some candidates, given the factors of the whitened columns and residuals."""
    slopes = Double(path[chosen], np.zeros_like(path[chosen]))
    sizes = split.column_sizes()[:, None]
    units = whitening.exponent[:, None]
    moving = np.arange(len(chosen))
    for _ in range(_MAX_STEPS):
        left = split.residuals(whitening.slopes(slopes[moving] - base))
        steps = step(chosen[moving], slopes.hi[moving], replace(left, mixing=whitening.mixing()))
        moved = slopes[moving] + steps
        slopes.hi[moving] = moved.hi
        slopes.lo[moving] = moved.lo
        fit_moves = norms(sizes * whitening.slopes(Double.of(steps)), 1) > RSS_GOAL * norms(left.r, 1)
        shares_move = norms(np.ldexp(steps, units), 1) > RSS_GOAL * norms(np.ldexp(moved.hi, units), 1)
        moving = moving[(fit_moves | shares_move).any(axis=1)]
        if not len(moving):
            break
    return slopes


def _model_of(plain: AssessedSolution, slopes: Floats) -> LinearModel:
    scaled = plain.scaled
    return scaled.linear_model(scaled.with_level(np.ldexp(slopes, -scaled.coef_exponent()[1:])))


def _with_residuals(model: LinearModel, whitening: Whitening | None, block: Block) -> Block:
    block = beside_residuals(block, residuals(model, block, exactly=True))
    return block if whitening is None else whitening.columns(block)


def _without_targets(factor: RFactor) -> RFactor:
    of_x = np.arange(factor.R.shape[1]) < factor.p
    mean = factor.moments.mean
    moments = replace(factor.moments, mean=Double(mean.hi * of_x, mean.lo * of_x))
    return replace(factor, moments=moments, R=factor.R * of_x)
