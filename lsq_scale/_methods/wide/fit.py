"""Least squares and ridge from the kernel: solve, judge, and refine where the digits need it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from ..._errors import RankWarning, warn
from ..._messages import Message, Remedy
from ..._model.estimate import Estimate
from ..._model.linear import LinearModel
from ..._numerics.blas_threads import serial_blas
from ..._numerics.double import Double, led_by, two_product
from ..._numerics.norms import norm, norms
from ..._numerics.tolerances import INPUT_ROUNDING, all_true
from ..._solvers.accuracy import GOAL, GRAM_MARGIN, PASS_ROUNDOFF, RSS_GOAL
from ..._solvers.dual import DualSystem
from ..._types import EPS, Bools, Floats, Ints
from ..refine import LAST_DIGIT
from .kernel import Kernel

_RANGE = 1e100  # values up to this size, and down to its inverse, have products and errors that are in range
_MAX_GRAM_CONTRACTION = 1e-3  # past this QR needs fewer sweeps
_MAX_CONTRACTION = 0.05
_MAX_STEPS = 16
_FEW_ROWS = 1500
_TINY = 200  # rows, up to which a factorisation takes less time than starting a thread


@dataclass(frozen=True)
class _Solution:
    a: Floats
    coef: Double
    """As in `LinearModel`."""

    def of(self, targets: Ints) -> _Solution:
        return _Solution(a=self.a[:, targets], coef=self.coef[:, targets])

    def put(self, targets: Ints, better: _Solution) -> None:
        self.a[:, targets] = better.a
        self.coef.hi[:, targets] = better.coef.hi
        self.coef.lo[:, targets] = better.coef.lo


def solve_kernel(
    kernel: Kernel, alpha: float, targets: Ints, refine: bool = True, fully: bool = False
) -> Estimate | None:
    """Fit some targets. None where the kernel cannot give the digits, and the columns must be factored.

    That is so if columns differ by some 1e12 in their units, or if α = 0 and the rows are nearly dependent.
    """
    with np.errstate(all="ignore"):
        diagonal = alpha / kernel.rows.w
        if not is_in_range(kernel, diagonal, targets):
            return None
        with factoring(kernel):
            system = kernel.systems.get(alpha) or DualSystem.of_kernel(
                kernel.products, diagonal, kernel.intercept
            )
            if system is None or system.contraction > _MAX_GRAM_CONTRACTION:
                system = DualSystem.of_triangle(kernel.triangle, diagonal, kernel.intercept)
        if system is None or not system.contraction <= _MAX_CONTRACTION:
            return None
        rank = _rank_finder(kernel, system)
        if not alpha and rank() is None:
            return None

        problem = _Problem(kernel=kernel, system=system, alpha=alpha, targets=targets)
        solution = problem.refined(fully=True) if fully else problem.solved(refine)
    if solution is None:
        return None
    return problem.estimate(solution, rank)


def factoring(kernel: Kernel) -> AbstractContextManager[None]:
    """Set up SciPy's BLAS. NumPy's has just run, and while its threads spin, others would wait for a core."""
    return serial_blas() if kernel.rows.n <= _FEW_ROWS else nullcontext()


def factoring_threads(kernel: Kernel, threads: int) -> int:
    """Return how many matrices to factor at once, within `factoring`."""
    return threads if _TINY < kernel.rows.n <= _FEW_ROWS else 1


def warn_of_interpolation(estimate: Estimate) -> None:
    warn(
        Message(
            f"X has rank {estimate.rank:,} for {estimate.linear.p:,} columns. With so few rows the columns "
            "depend on each other, and fit any y exactly. They get the solution of minimum norm, and their "
            "standard errors are NaN. For a fit that does not follow the noise, use ",
            Remedy.RIDGE,
            ".",
        ),
        RankWarning,
    )


def is_in_range(kernel: Kernel, diagonal: Floats, targets: Ints) -> bool:
    y = np.abs(kernel.rows.y.hi[:, targets]).max(axis=0)
    longest = kernel.lengths.max() or 1.0  # Constant columns have products of exactly zero.
    sizes = np.concatenate([[longest], kernel.scales, y[y > 0], kernel.rows.w])
    return bool(1 / _RANGE < sizes.min() <= sizes.max() < _RANGE and diagonal.max() < _RANGE)


def has_independent_rows(kernel: Kernel) -> bool:
    """False if that is in doubt."""
    return _rank_without_penalty(kernel.products, kernel.intercept, _largest_inverse_norm(kernel)) is not None


def _rank_finder(kernel: Kernel, system: DualSystem) -> Callable[[], int | None]:
    """Return a function, which holds no rows, for the rank: that of independent rows, or None if in doubt."""
    limit = _largest_inverse_norm(kernel)
    if system.shrinkage > 0.5:
        return cache(partial(_rank_without_penalty, kernel.products, kernel.intercept, limit))
    independent = system.inverse_norm / np.sqrt(1 - system.shrinkage) < limit
    rank = kernel.rows.n - kernel.intercept if independent else None
    return lambda: rank


def _rank_without_penalty(products: Floats, intercept: bool, limit: float) -> int | None:
    n = len(products)
    with serial_blas(), np.errstate(all="ignore"):
        plain = DualSystem.of_kernel(products, np.zeros(n), intercept)
        if plain is None or not (plain.contraction <= _MAX_CONTRACTION and plain.inverse_norm < limit):
            return None
    return n - intercept


def _largest_inverse_norm(kernel: Kernel) -> float:
    """Return the ‖G‖ up to which the rule for the rank gives each row a direction, in any input type."""
    rows = kernel.rows
    moments = kernel.moments
    centred = kernel.centred_norms[: rows.p]
    raw = np.hypot(centred, np.sqrt(moments.weight) * moments.mean.hi[: rows.p])
    noise = moments.rank_noise(raw, centred if kernel.intercept else raw)
    noise = (noise + INPUT_ROUNDING / EPS * moments.resolution * raw) / kernel.scales * (kernel.lengths > 0)
    # The errors of all columns add up in each of the n directions.
    size = max(float(noise.max()), norm(noise) / np.sqrt(rows.n))
    return float(np.sqrt(rows.w.min()) / size)


@dataclass(frozen=True)
class _Problem:
    kernel: Kernel
    system: DualSystem
    alpha: float
    targets: Ints

    @property
    def _columns(self) -> Ints:
        """Those of ``[X y]`` that take part."""
        p = self.kernel.rows.p
        return np.concatenate([np.arange(p), p + self.targets])

    @cached_property
    def _shifted_targets(self) -> Double:
        kernel = self.kernel
        shift: Floats = kernel.centre.hi[kernel.rows.p + self.targets]
        y: Double = kernel.rows.y[:, self.targets]
        return y + Double.of(-shift)

    def solved(self, refine: bool) -> _Solution | None:
        """Solve in float64, and go on only with the targets for which that does not keep the promise."""
        system = self.system
        if not system.from_products or (system.diagonal.any() and system.contraction > RSS_GOAL):
            return self.refined(fully=False) if refine else None
        solution, accurate = self._unrefined()
        if accurate.all():
            return solution
        if not refine:
            return None
        rough = np.flatnonzero(~accurate)
        corrected, accurate = self._only(rough)._corrected(solution.of(rough))
        solution.put(rough, corrected)
        rough = rough[~accurate]
        if len(rough):
            refined = self._only(rough).refined(fully=False)
            if refined is None:
                return None
            solution.put(rough, refined)
        return solution

    def _only(self, some: Ints) -> _Problem:
        return replace(self, targets=self.targets[some])

    def _unrefined(self) -> tuple[_Solution, Bools]:
        """Return the solution in float64, and which targets have their digits in it."""
        kernel = self.kernel
        a = self.system.solve(self._shifted_targets.hi).a
        coef = Double.of(self._coef(a, kernel.centre.lo[kernel.rows.p + self.targets]))
        return _Solution(a=a, coef=coef), self._has_digits(coef, self.system.errors(a, kernel.lengths))

    def _corrected(self, first: _Solution) -> tuple[_Solution, Bools]:
        """Take one step from exact residuals. It mends the rounding of K, but not that of the product Zᵀa.

        So that product is first made again, exactly, for the targets that its rounding alone would spoil.
        """
        kernel = self.kernel
        system = self.system
        a = Double.of(first.a)
        coef = first.coef
        rounding = GRAM_MARGIN * EPS * norms(first.a, 0)
        spoiled = ~self._has_digits(coef, system.errors_after(0.0, rounding, kernel.lengths))
        if spoiled.any():
            slopes = kernel.rows.exact_transposed_product(kernel.shift, first.a[:, spoiled])
            slopes -= np.outer(kernel.centre.lo[: kernel.rows.p], a[:, spoiled].sum().hi)
            slopes *= kernel.scales[:, None] ** -2
            coef.hi[1:, spoiled] = slopes.hi
            coef.lo[1:, spoiled] = slopes.lo
            rounding[spoiled] *= PASS_ROUNDOFF[-1] / EPS
        step = system.solve(self._miss(a, coef[0], coef[1:]).hi, -a.sum().hi)
        coef += self._coef(step.a, step.constant)
        rounding += GRAM_MARGIN * EPS * norms(step.a, 0)
        errors = system.errors_after(step.length, rounding, kernel.lengths)
        return _Solution(a=first.a + step.a, coef=coef), self._has_digits(coef, errors)

    def _coef(self, a: Floats, level: Floats) -> Floats:
        """Return the coefficients that belong to an a, and to a level at the exact means, in float64."""
        kernel = self.kernel
        remainder = kernel.centre.lo[: kernel.rows.p]
        slopes = kernel.rows.transposed_product(kernel.shift, a)
        slopes -= np.outer(remainder, a.sum(axis=0))
        slopes /= kernel.scales[:, None] ** 2
        return np.asarray(led_by(level - remainder @ slopes, slopes))

    def _miss(self, a: Double, constant: Double, slopes: Double) -> Double:
        """Return y - c - Zb - Da, by which the equations fail."""
        fitted = self.kernel.rows.exact_product(self.kernel.shift, slopes)
        return self._shifted_targets - constant - fitted - self._residuals(a)

    def _has_digits(self, coef: Double, errors: Floats) -> Bools:
        return self._has_slopes(coef.hi[1:], errors, GOAL) & self._has_intercept(coef, errors, GOAL)

    def refined(self, fully: bool) -> _Solution | None:
        """Add up steps in double-double arithmetic, until 11 digits are safe or, ``fully``, all of them."""
        kernel = self.kernel
        system = self.system
        rows = kernel.rows
        scales = kernel.scales[:, None]
        gains = system.gains(kernel.lengths)
        y = self._shifted_targets
        a = Double.of(np.zeros(y.hi.shape))
        slopes = Double.of(np.zeros((rows.p, len(self.targets))))
        constant = Double.of(np.zeros(len(self.targets)))
        found = None
        miss = y
        previous = np.inf
        for _ in range(_MAX_STEPS):
            step = system.solve(miss.hi, -a.sum().hi)
            a += step.a
            constant += step.constant
            slopes += rows.exact_transposed_product(kernel.shift, step.a) * scales**-2

            remaining = system.contraction * step.length
            errors = gains * remaining
            rounding = PASS_ROUNDOFF[-1] * kernel.lengths[:, None] * norms(a.hi, 0)
            # √w·r = √α·√D·a, and ‖√D·δa‖ is at most ‖R·δa‖, and at most ‖√D·G‖ times that.
            of_residuals = min(np.sqrt(system.shrinkage), 1.0) * remaining
            has_rss = all_true(of_residuals <= GOAL * norms(np.sqrt(system.diagonal)[:, None] * a.hi, 0))
            if has_rss and self._has_slopes(slopes.hi, errors + rounding, GOAL / 4).all():
                found = _Solution(a=a.hi, coef=Double.joined(constant[None], slopes))
                settled = not fully or all_true(errors <= LAST_DIGIT * np.abs(slopes.hi * scales) + rounding)
                if settled and self._has_intercept(found.coef, errors, LAST_DIGIT if fully else GOAL).all():
                    break
            if step.length.max() > previous / 2:
                break
            previous = step.length.max()
            miss = self._miss(a, constant, slopes)
        return found

    def _has_slopes(self, slopes: Floats, errors: Floats, goal: float) -> Bools:
        """Judge each target's slopes by the errors of those of Z.

        A slope near zero has no leading digits to get right. It is measured against the size that is usual
        for a column of its length, or that at which its effect is a sixteenth of y, if that is less.
        """
        lengths = self.kernel.lengths[:, None]
        sizes = np.abs(slopes)
        sizes *= self.kernel.scales[:, None]
        floor = lengths * (norms(sizes, 0) / (norm(self.kernel.lengths) or 1.0))
        effect = norms(self._shifted_targets.hi, 0) / 16 * (1 / np.where(lengths > 0, lengths, 1.0))
        np.maximum(sizes, np.minimum(floor, effect, out=floor), out=sizes)
        sizes *= goal
        return np.asarray((errors <= sizes).all(axis=0))

    def _has_intercept(self, coef: Double, errors: Floats, goal: float) -> Bools:
        """Judge ȳ - x̄·b by the errors of the slopes of Z. It can be far smaller than its terms."""
        kernel = self.kernel
        intercept = coef.hi[0] + kernel.centre.hi[kernel.rows.p + self.targets] - kernel.shift @ coef.hi[1:]
        error = norms((kernel.shift / kernel.scales)[:, None] * errors, 0)
        return np.asarray(error <= goal * np.abs(intercept))

    def _residuals(self, a: Double) -> Double:
        """Return α·a/w. The rounding of that quotient would change the weights in their last digit."""
        w = self.kernel.rows.w[:, None]
        diagonal = self.system.diagonal[:, None]
        return a * Double(diagonal, (-two_product(diagonal, w) + self.alpha).hi / w)

    def estimate(self, solution: _Solution, rank: Callable[[], int | None]) -> Estimate:
        kernel = self.kernel
        rows = kernel.rows
        sqrt_w = np.sqrt(rows.w)[:, None]
        centred = kernel.centred_norms[rows.p + self.targets]
        return Estimate(
            linear=LinearModel(shift=kernel.centre.hi[self._columns], coef=solution.coef),
            moments=kernel.moments.of_columns(kernel.moments.mean[self._columns], slice(None)),
            intercept=kernel.intercept,
            method="kernel",
            residual_norm=norms(sqrt_w * self.system.diagonal[:, None] * solution.a, 0),
            total_norm=centred if kernel.intercept else norms(sqrt_w * rows.y.hi[:, self.targets], 0),
            model_df=self.system.hat_trace(),
            rank=rank,
            singular_values=None if self.alpha else partial(self.system.singular_values, rows.w),
            condition=np.inf if np.count_nonzero(kernel.lengths) > rows.n - kernel.intercept else None,
            # Independent rows let the columns give any vector, and so a constant.
            centred_norm=centred if not kernel.intercept and rank() == rows.n else None,
        )
