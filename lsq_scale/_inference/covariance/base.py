"""What a covariance of the form B·M·B consists of. B is (XᵀWX)⁻¹, and M comes from the scores w·r·x."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from ..._messages import Keyword, Message
from ..._model.covariance import ROUNDING, Covariance
from ..._model.estimate import Estimate
from ..._numerics.double import Double, high_part
from ..._numerics.lapack import invert
from ..._numerics.norms import two_norm
from ..._sources.dataset import Dataset
from ..._types import Floats
from ..residuals import ResidualModel, ResidualRows

T = TypeVar("T")

_USUAL_RATIO = 0.01
_FEW_COLUMNS = 32  # up to which an SVD is as cheap as the power method


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of a call that choose its covariance."""

    cov: str
    clusters: tuple[str, ...] = ()
    """The names of the keys to cluster by."""
    keys: tuple[str, ...] = ()
    """Those of "time" and "unit" that were given."""
    lags: int | None = None


@dataclass(frozen=True, kw_only=True)
class Robust:
    """A covariance, and how much it magnifies the errors of the estimate."""

    covariance: Covariance
    least_ratio: float
    """The least ratio of a robust standard error to the classical one, in any direction that has both."""
    least_gap: float = 1.0
    """The least 1 - h that it divides by."""
    pooling: float = 1.0
    """How many times an error that many residuals share counts in it."""


@dataclass(frozen=True)
class Sandwich(ABC, Generic[T]):
    """A reduction of the residuals to sums of type T, which merge by ``+``; and the covariance from those."""

    kind: str
    """Its `Covariance.kind`."""
    keys: tuple[str, ...] = ()
    """The keys that it needs in each block."""

    names: ClassVar[tuple[str, ...]] = ()
    """The values of ``cov`` that it adds."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of ``lags``, ``time`` and ``unit`` it takes."""

    @classmethod
    def of(cls, request: Request) -> Self | None:
        """Return the covariance that a call's arguments ask for, if it is of this class."""
        return cls(request.cov) if request.cov in cls.names else None

    def prepared(self, data: Dataset, estimate: Estimate) -> Self:
        """Learn what `reduce` must know of the whole data. It may read that."""
        return self

    @property
    def argument(self) -> str:
        """The argument that asks for it, for messages."""
        return Message(Keyword("cov", self.kind))

    @property
    def groups(self) -> tuple[str, ...]:
        """The keys within whose levels it adds up the scores."""
        return ()

    @abstractmethod
    def reduce(self, model: ResidualModel, rows: ResidualRows, squared: bool) -> T:
        """Reduce some rows. ``squared`` allows a Gram matrix, for which `finish` may raise `TooFewDigits`."""

    @abstractmethod
    def finish(self, model: ResidualModel, sums: T, estimate: Estimate, data: Dataset) -> Robust:
        """Return the covariance, with its degrees of freedom. It may read the data again."""


def covariance_of(
    kind: str, model: ResidualModel, triangles: list[Floats], unit_leverage: Floats, scale: Floats, df: float
) -> Covariance:
    """Return a covariance, from each target's factor of M and the directions of unknown variance.

    Both are in terms of the orthonormal columns.
    """
    factors = [model.to_coefficients(triangle.T) for triangle in triangles]
    lows = [factor.lo for factor in factors if isinstance(factor, Double)]
    return Covariance(
        kind=kind,
        cov_factor=np.stack([high_part(factor) for factor in factors]),
        cov_factor_low=np.stack(lows) if lows else None,
        scale=scale,
        df=df,
        unit_leverage=high_part(model.to_coefficients(unit_leverage)) if unit_leverage.size else None,
    )


def least_ratio(triangles: list[Floats]) -> float:
    """Return the least singular value of the factors of M that is not rounding, and at most 1."""
    return min([1.0, *map(_least_singular_value, triangles)])


def _least_singular_value(triangle: Floats) -> float:
    inverse = _inverse(triangle, _USUAL_RATIO) if len(triangle) > _FEW_COLUMNS else None
    if inverse is not None:
        with np.errstate(all="ignore"):
            about = 1 / two_norm(np.ones(len(triangle)), inverse)
        if about > _USUAL_RATIO:
            return about
    values = np.linalg.svd(triangle, compute_uv=False)
    return float(values[values >= ROUNDING].min(initial=1.0))


def is_regular(triangle: Floats, floor: float) -> bool:
    """Tell whether the singular values of a triangle are surely above a floor."""
    inverse = _inverse(triangle, floor)
    with np.errstate(all="ignore"):
        return inverse is not None and bool(np.linalg.norm(inverse) * floor < 1)


def _inverse(triangle: Floats, floor: float) -> Floats | None:
    """None if the diagonal shows a singular value that is not above the floor."""
    if not (np.abs(triangle.diagonal()) > floor).all():
        return None
    with np.errstate(all="ignore"):
        return invert(triangle)
