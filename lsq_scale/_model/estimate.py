"""The result of every method, in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from .._numerics.double import Double, with_low
from .._types import Bools, Floats, Ints
from .linear import LinearModel
from .moments import Moments
from .relations import Relations

T = TypeVar("T", int, float, Floats)


class _Deferred(Generic[T]):
    """A field that takes a value, or a function that gives it when it is first read. Its default is None."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimate: Estimate | None, owner: type) -> T | None:
        if estimate is None:
            return None
        held: T | Callable[[], T | None] | None = vars(estimate)[self._name]
        if callable(held):
            held = vars(estimate)[self._name] = held()
        return held

    def __set__(self, estimate: Estimate, value: T | Callable[[], T | None] | None) -> None:
        vars(estimate)[self._name] = value


@dataclass(frozen=True)
class Estimate:
    """A solution in the user's units. Norms stand in for sums of squares, which could overflow."""

    linear: LinearModel
    moments: Moments
    intercept: bool
    method: str
    residual_norm: Floats
    """√(Σw·r²), for each target."""
    total_norm: Floats
    """The same for the model without columns."""
    model_df: float
    """The parameters that were fitted, intercept included: their effective number under a penalty."""
    rank: _Deferred[int] = _Deferred()
    condition: _Deferred[float] = _Deferred()
    """κ of the centred, unit-scaled columns that are not constant; infinite if they are dependent. The first
    reading of this or of ``rank`` may take p³ operations."""
    singular_values: _Deferred[Floats] = _Deferred()
    """For least squares by the kernel, which has no G to give them: those of √w·(X - shift)."""
    inverse_factor: Floats | None = None
    """For plain least squares: G of shape (1 + p, model_df), such that √w·[1, X - shift]·G has orthonormal
    columns. So GGᵀ times the variance of the noise is the covariance of ``linear.coef``."""
    inverse_factor_low: Floats | None = None
    """Where κ is so large that products with G cancel: the rest of G, in double-double."""
    inverse_factor_error: float | None = None
    """With G: the relative error that it may leave in a standard error."""
    residual_error: float | None = None
    """With G: the error that ``linear`` may leave in the residuals, as a share of their norm."""
    identified: Bools | None = None
    """With G: whether the data determine the intercept, and each coefficient."""
    relations: Relations | None = None
    """With G, where columns depend on each other."""
    centred_norm: Floats | None = None
    """Where there is no intercept, but the columns span a constant: √(Σw·(y - ȳ)²), for each target. NaN
    if it is not settled whether they do."""
    constant: Floats | None = None
    """With that and G: the slopes whose fitted values are all 1."""
    target_df: Floats | None = None
    """Where ``model_df`` does not hold for each target: their own, or NaN if that is not known."""
    duality_gap: Floats | None = None
    """For the lasso: each target's, as a share of the objective at b = 0."""
    at_bound: Bools | None = None
    """Where a bound holds some coefficients: which, of shape (p, k). There is then no G."""
    n_constraints: int | None = None
    """Where the coefficients obey equalities: how many independent ones. G then spans the steps that keep
    them, and ``identified`` is false for a coefficient that they fix."""

    @property
    def has_constant(self) -> bool:
        """Whether the model holds every constant, so that it is judged against the mean of y."""
        return self.intercept or self.centred_norm is not None

    @property
    def parameter_count(self) -> Floats | float:
        """`model_df`; by target, where they have their own."""
        return self.model_df if self.target_df is None else self.target_df

    @property
    def full_inverse_factor(self) -> Double | Floats:
        """G with its low part, of an estimate that has one."""
        assert self.inverse_factor is not None
        return with_low(self.inverse_factor, self.inverse_factor_low)

    def changed(self, **fields: object) -> Estimate:
        """Do as `dataclasses.replace` does, without reading the fields that are deferred."""
        return Estimate(**{**vars(self), **fields})

    def without_stderr(self) -> Estimate:
        """Drop ``inverse_factor``, and all that comes with it."""
        return self.changed(
            inverse_factor=None,
            inverse_factor_low=None,
            inverse_factor_error=None,
            residual_error=None,
            identified=None,
            relations=None,
            constant=None,
        )

    def expanded(self) -> Estimate:
        """Return the estimate of the rows that its own stand for, if their weights are frequencies."""
        return self.changed(moments=self.moments.expanded())

    def __getstate__(self) -> dict[str, object]:
        """Pickle values, and not the matrices that would give them."""
        return {name: getattr(self, name) for name in vars(self)}

    def unexplained(self) -> Floats:
        """Return 1 - R²; NaN for a target that does not vary."""
        total = self.total_norm if self.centred_norm is None else self.centred_norm
        return np.divide(self.residual_norm, total, out=np.full_like(total, np.nan), where=total > 0) ** 2

    def deviance(self) -> Floats:
        """Return -2 times the Gaussian log-likelihood, with the weights as inverse variances."""
        n = self.moments.n
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self.residual_norm) - np.log(n)
        return np.asarray(n * (np.log(2 * np.pi) + log_variance + 1) - self.moments.log_weights)


def joined_targets(parts: Sequence[Estimate], targets: Sequence[Ints]) -> Estimate:
    """Put together penalised estimates of one X, each for some of the targets. The first speaks for X."""
    first = parts[0]
    p = first.linear.p
    order = np.argsort(np.concatenate(targets))

    def joined(of: Callable[[Estimate], Floats]) -> Floats:
        return np.concatenate([of(part) for part in parts], axis=-1)[..., order]

    def with_x(of: Callable[[Estimate], Floats]) -> Floats:
        return np.concatenate([of(first)[:p], joined(lambda part: of(part)[p:])])

    mean = Double(with_x(lambda part: part.moments.mean.hi), with_x(lambda part: part.moments.mean.lo))
    coef = Double(joined(lambda part: part.linear.coef.hi), joined(lambda part: part.linear.coef.lo))
    target_df = joined(lambda part: np.full(len(part.total_norm), part.parameter_count, dtype=np.float64))
    free = [np.zeros(part.linear.slopes.shape, dtype=bool) for part in parts]
    at_bound = np.hstack(
        [none if part.at_bound is None else part.at_bound for part, none in zip(parts, free, strict=True)]
    )
    centred = all(part.centred_norm is not None for part in parts)
    return first.changed(
        linear=LinearModel(shift=with_x(lambda part: part.linear.shift), coef=coef),
        moments=first.moments.of_columns(mean, slice(None)),
        residual_norm=joined(lambda part: part.residual_norm),
        total_norm=joined(lambda part: part.total_norm),
        centred_norm=joined(lambda part: np.asarray(part.centred_norm)) if centred else None,
        model_df=float(max(part.model_df for part in parts)),
        target_df=target_df,
        at_bound=at_bound[:, order] if at_bound.any() else None,
    )
