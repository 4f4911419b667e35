"""Correcting the inverse factor G, from which the standard errors come, by the data's own products.

For A = √w·[1, X - shift], the columns of AG should be orthonormal. Rounding leaves (AG)ᵀAG = I + E, where
entry (i, j) of E grows with the lengths of columns i and j of G. Pivoting gathers that length in the last
columns, one for each near dependence. So E is negligible but in their rows and columns, and one read measures
it there: AᵀA times those columns, beyond float64. Then G·S⁻¹ is right, for SᵀS = I + E.

Rounding that G to float64 would bring back an error of κ·eps, so it stays in double-double.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._model.images import Images
from .._numerics.blas_threads import scipy_linalg
from .._numerics.double import Double, high_part, led_by, low_part, times_powers_of_two
from .._numerics.lapack import back_substitute, invert
from .._numerics.matmul import exact_matmul
from .._numerics.norms import norm, norms
from .._types import EPS, Floats
from .accuracy import PASS_ROUNDOFF, RSS_GOAL, Accuracy
from .equilibrated import EquilibratedFactor
from .system import TriangularSystem

INVERSE_FACTOR_GOAL = RSS_GOAL / 10
"""The error that a correction may leave in G."""


def bordered(scaled: EquilibratedFactor, G: Floats) -> Floats:
    """Add the row of the constant term to the G of the centred columns and, with an intercept, its column."""
    lead = int(scaled.intercept)
    full = np.zeros((1 + scaled.p, lead + G.shape[1]))
    if scaled.intercept:
        full[0, 0] = 1 / math.sqrt(scaled.factor.moments.weight)
        full[0, 1:] = -scaled.mean.lo[: scaled.p].dot(G)
    full[1:, lead:] = G
    return full


@dataclass(frozen=True)
class GradedInverse:
    """A bordered G, in scaled units, whose long columns come last."""

    matrix: Double
    weak: int
    """How many columns are too long to be right as they stand."""
    length: float
    """‖s∘G‖, by which a product with G magnifies the rounding of the columns."""

    @staticmethod
    def of(system: TriangularSystem, accuracy: Accuracy) -> GradedInverse:
        scaled = system.scaled
        R, order = scipy_linalg().qr(scaled.X[:, system.rank.independent], mode="r", pivoting=True)
        G = system.over_all_columns(invert(R[: len(order)])[np.argsort(order)])
        gram_norms = np.hypot.accumulate(norms(scaled.gram_noise[: scaled.p, None] * G, 0))
        size_norms = np.hypot.accumulate(norms(accuracy.size[: scaled.p, None] * G, 0))
        errors = accuracy.contraction_for(gram_norms, size_norms) / 2
        return GradedInverse(
            matrix=Double.of(bordered(scaled, G)),
            weak=max(int(np.count_nonzero(errors > INVERSE_FACTOR_GOAL)), 1),
            length=float(size_norms[-1]),
        )

    @staticmethod
    def ungraded(G: Double, accuracy: Accuracy) -> GradedInverse:
        """Take the G of the centred columns as it is, with every column to be corrected."""
        scaled = accuracy.scaled
        low = np.pad(G.lo, ((1, 0), (int(scaled.intercept), 0)))
        return GradedInverse(
            matrix=Double(bordered(scaled, G.hi), low),
            weak=G.hi.shape[1],
            length=norm((accuracy.size[: scaled.p, None] * G.hi).ravel()),
        )

    @property
    def directions(self) -> Double:
        """The columns whose products `corrected` needs."""
        return self.matrix[:, -self.weak :]

    @property
    def slices(self) -> int:
        """The precision that those products need."""
        return min(
            sum(u * self.length > INVERSE_FACTOR_GOAL / 4 for u in PASS_ROUNDOFF), len(PASS_ROUNDOFF) - 1
        )

    def corrected(self, images: Images) -> Double | Floats:
        """Return G, given the directions' images: in double-double, unless float64 is good enough."""
        G = orthonormalised(self.matrix, images)
        return G if EPS * self.length > INVERSE_FACTOR_GOAL else G.hi


def orthonormalised(G: Double, images: Images) -> Double:
    """Correct the last m columns of G, given their images. The others stay as they are."""
    q = G.hi.shape[1]
    first = q - len(images.defect)
    identity = np.eye(q)
    E = np.zeros((q, q))
    E[:, first:] = (exact_matmul(G.T, images.products) - identity[:, first:]).hi
    E[first:, first:] += images.defect
    E[first:, :first] = E[:first, first:].T

    # S = I + F solves F + Fᵀ = E - FᵀF. Cholesky gives F to within eps, and that equation to eps of itself.
    F = np.linalg.cholesky(identity + E, upper=True) - identity
    F = np.triu(E - F.T @ F)
    F[np.diag_indices(q)] /= 2
    # S⁻¹ = I - S⁻¹F
    change = exact_matmul(G, back_substitute(identity + F, F[:, first:]))
    return Double.joined(G.T[:first], (G[:, first:] - change).T).T


def orthonormalised_with(G: Double, other: Double, images: Images) -> tuple[Double, Double]:
    """Do as `orthonormalised` does, and make the same change to the columns of another matrix."""
    rows = len(G.hi)
    padded = Double.joined(images.products, Double.of(np.zeros((len(other.hi), len(images.defect)))))
    both = orthonormalised(Double.joined(G, other), Images(padded, images.defect))
    return both[:rows], both[rows:]


def in_user_units(scaled: EquilibratedFactor, G: Double | Floats) -> dict[str, Floats | None]:
    """Return the fields of an `Estimate` that hold a bordered G."""
    down = -led_by(0, scaled.exponent[: scaled.p])[:, None]
    low = low_part(G)
    return {
        "inverse_factor": times_powers_of_two(high_part(G), down),
        "inverse_factor_low": None if low is None else times_powers_of_two(low, down),
    }
