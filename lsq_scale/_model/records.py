"""What a `Fit` and a `Summary` hold. Inference, printing, storage and plots read these records."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._types import Floats
from .basis import PolynomialBasis, power_names
from .covariance import Covariance
from .cross_validation import CrossValidation
from .effects import FixedEffects
from .estimate import Estimate
from .factor import RFactor
from .instruments import InstrumentTests
from .results import Diagnostics
from .schema import Schema


@dataclass(frozen=True, kw_only=True, eq=False)
class ResultRecord:
    """What every result knows of its data."""

    schema: Schema
    n_dropped: int
    """Rows left out for a missing value."""
    device: str
    passes: int
    weights_name: str | None = None
    """That of the column of weights; empty for weights without a name, where no moments show them."""


def merged_device(a: str, b: str) -> str:
    """Return the device to report for two parts of the data: the GPU, if it reduced either."""
    return b if a == "cpu" else a


@dataclass(frozen=True, kw_only=True, eq=False)
class SummaryRecord(ResultRecord):
    factor: RFactor
    intercept: bool
    """Whether its fits have one."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FitRecord(ResultRecord):
    """A field that does not apply to the method is None. `Fit` documents those that it shows."""

    estimate: Estimate
    covariance: Covariance | None
    basis: PolynomialBasis | None = None
    """For a polynomial, `schema` describes x, and `estimate` and `covariance` the columns of this basis."""
    alpha: float | Floats | None = None
    """One for all targets, or one for each."""
    l1_ratio: float | None = None
    converged: bool | None = None
    history: Floats | None = None
    effective_rows: float | None = None
    """Under forgetting: what stands for `n_rows` in the degrees of freedom."""
    cv: CrossValidation | None = None
    diagnostics: Diagnostics | None = None
    instruments: InstrumentTests | None = None
    """For two-stage least squares, whose `estimate` has the inverse factor of the fitted regressors."""
    cluster_name: str | None = None
    """That of the column of cluster labels."""
    key_names: Mapping[str, str] | None = None
    """Those of the covariance's other columns, by their keys: "time", "unit", "cluster 1", "cluster 2", …"""
    effects: FixedEffects | None = None
    """With these, `estimate` is that of the columns less their effects, but counts the effects' rank."""

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients, without the intercept."""
        names = self.schema.names
        return names if self.basis is None else power_names(names[0], self.basis.degree)

    @property
    def degree(self) -> int | None:
        return None if self.basis is None else self.basis.degree

    @property
    def n_rows(self) -> int:
        return self.estimate.moments.n

    @property
    def df_resid(self) -> Floats | float:
        """By target, where they have their own. A fit with a covariance has one number."""
        return (self.effective_rows or self.n_rows) - self.estimate.parameter_count

    def cluster_ways(self) -> list[tuple[str | None, int]]:
        """Return the name, if any, and the number of clusters of each key of the covariance."""
        covariance = self.covariance
        if covariance is None or covariance.n_clusters is None:
            return []
        if covariance.cluster_counts is None:
            return [(self.cluster_name, covariance.n_clusters)]
        names = self.key_names or {}
        return [(names.get(f"cluster {j}"), count) for j, count in enumerate(covariance.cluster_counts, 1)]

    @property
    def interpolates(self) -> bool:
        """Whether it has a parameter for each row."""
        return bool(np.all(self.df_resid <= 0))

    @property
    def weighted(self) -> bool:
        """Whether the user gave weights other than 0 and 1."""
        if self.effective_rows is not None:
            return self.weights_name is not None
        moments = self.estimate.moments
        return moments.weight != moments.n or moments.log_weights != 0
