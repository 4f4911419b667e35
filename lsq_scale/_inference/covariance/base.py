"""What a covariance of the form B·M·B consists of. B is (XᵀWX)⁻¹, and M comes from the scores w·r·x."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

from ..._model.covariance import Covariance
from ..._model.estimate import Estimate
from ..residuals import ResidualModel, ResidualRows

T = TypeVar("T")


@dataclass(frozen=True)
class Sandwich(ABC, Generic[T]):
    """A reduction of the residuals to sums of type T, which merge by ``+``; and the covariance from those."""

    kind: str
    """Its `Covariance.kind`."""

    names: ClassVar[tuple[str, ...]] = ()
    """The values of ``cov`` that it adds."""
    keys: ClassVar[tuple[str, ...]] = ()
    """The keys that it needs in each block."""

    @classmethod
    def of(cls, cov: str, keys: Collection[str]) -> Self | None:
        """Return the covariance that a call's arguments ask for, if it is of this class."""
        return cls(cov) if cov in cls.names else None

    @property
    def argument(self) -> str:
        """The argument that asks for it, for messages."""
        return f'cov="{self.kind}"'

    @abstractmethod
    def reduce(self, model: ResidualModel, rows: ResidualRows, squared: bool) -> T:
        """Reduce some rows. ``squared`` allows a Gram matrix, for which `finish` may raise `TooFewDigits`."""

    @abstractmethod
    def finish(self, model: ResidualModel, sums: T, estimate: Estimate) -> Covariance:
        """Return the covariance, with its degrees of freedom."""
