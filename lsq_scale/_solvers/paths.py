"""The solutions for many alphas from one factor."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._numerics.blas_threads import scipy_linalg
from .._numerics.double import Double
from .._numerics.lapack import NARROW, invert, triangular
from .._numerics.matmul import exact_matmul
from .._numerics.norms import norms
from .._types import EPS, Bools, Floats
from .accuracy import GOAL, RSS_GOAL
from .dropped import DroppedDirections
from .equilibrated import EquilibratedFactor
from .ridge import Ridge, penalty_scales
from .solution import AssessedSolution
from .system import TriangularSystem

ANY_DECADES = (0.0, -3.0)
"""What `Path.decades` gives where alpha changes nothing."""

_FEW_ALPHAS = 3  # whose systems take no longer than the quickest spectrum
_MAX_SPREAD = 1e10  # of the rows' lengths, past which only Jacobi's method keeps the small entries of U
_SMALL = 1e-4  # of the largest eigenvalue; those above it have 12 digits


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """A few rows that have the products of the data: of the centred √w·X, and of √w·(y - Xb) for some b."""

    X: Floats
    r: Floats
    """Shape (c, rows, k)."""
    mixing: Floats | None = None
    """If X holds well-conditioned columns in place of the data's: those are X·mixing."""

    @staticmethod
    def of(R: Floats, path: Floats) -> "Residuals":
        """From a factor of [X y], and slopes of shape (c, p, k)."""
        p = path.shape[1]
        return Residuals(X=R[:, :p], r=R[:, p:] - R[:, :p] @ path)

    def __getitem__(self, candidates: Bools | list[int]) -> "Residuals":
        return replace(self, r=self.r[candidates])

    def in_units_of(self, scaled: EquilibratedFactor) -> tuple[Double, Floats]:
        """Return XᵀWr and Σw·r², for a factor that may have only the first columns."""
        p = scaled.p
        r = np.ldexp(self.r, -scaled.exponent[p:])
        rss = (r * r).sum(axis=1)
        if self.mixing is None:
            return Double.of(np.ldexp(self.X[:, :p], -scaled.exponent[:p]).T @ r), rss
        # Along a dependence these products cancel, and a tiny penalty magnifies what is left.
        return stacked_matmul(
            np.ldexp(self.mixing[:, :p], -scaled.exponent[:p]).T, Double.of(self.X.T @ r)
        ), rss

    def steps(self, plain: AssessedSolution) -> Floats:
        """Return the change of each b that leads to least squares, in the user's units."""
        return plain.scaled.in_user_units(plain.system.solve(self.in_units_of(plain.scaled)[0].hi))


def stacked_matmul(A: Floats, stack: Double) -> Double:
    """Return A @ stack beyond float64, for a stack of shape (c, p, k)."""
    count, p, k = stack.hi.shape
    flat = Double(*(part.transpose(1, 0, 2).reshape(p, count * k) for part in (stack.hi, stack.lo)))
    found = exact_matmul(A, flat)
    return Double(*(part.reshape(len(A), count, k).transpose(1, 0, 2) for part in (found.hi, found.lo)))


class Path(ABC):
    """A family of fits to one factor, from its solution by plain least squares."""

    def __init__(self, plain: AssessedSolution, standardize: bool) -> None:
        self.plain = plain
        self.scaled = plain.scaled
        self.standardize = standardize
        self.scales = penalty_scales(plain.factor, standardize)
        self.ties_matter = bool(len(plain.system.rank.dependent))
        """Whether calls and `steps` must lead to the shortest of several solutions. That rounds the fit."""

    @property
    def varies(self) -> bool:
        """Whether any column is not constant."""
        return bool(len(self.plain.system.rank.independent))

    def __call__(self, alphas: Floats) -> Floats:
        """Return the slopes, of shape (c, p, k), in the user's units."""
        path = np.repeat(self.plain.slopes()[None], len(alphas), axis=0)
        if self.varies and alphas.any():
            path[alphas > 0] = self._penalised(alphas[alphas > 0])
        return path

    def steps(self, alphas: Floats, path: Floats, residuals: Residuals) -> Floats:
        """Return the changes that take the slopes of a call to the solutions, given their exact residuals."""
        steps = residuals.steps(self.plain)
        some = alphas > 0
        if self.varies and some.any():
            steps[some] = self._penalised_steps(alphas[some], path[some], residuals[some])
        return steps

    def dropped_share(self, alphas: Floats) -> float:
        """Return the relative error of a fit that is due to directions below the rule for the rank."""
        return 0.0

    def warn(self) -> None:  # noqa: B027
        """Warn of whatever the calls so far could not promise. They may have run on other threads."""

    @abstractmethod
    def _penalised(self, alphas: Floats) -> Floats:
        """As a call, for positive alphas and a path that `varies`."""

    @abstractmethod
    def _penalised_steps(self, alphas: Floats, path: Floats, residuals: Residuals) -> Floats:
        """As `steps`, in the same case."""

    @abstractmethod
    def decades(self) -> tuple[float, float]:
        """Return log₁₀ of the alphas above and below which the fit hardly changes, if it `varies`."""


@dataclass(frozen=True)
class _Spectrum:
    """SG = U·diag(σ)·Vᵀ."""

    U: Floats | None
    """None where SGV has all its digits."""
    sigma: Floats
    SGV: Floats
    fitted: Floats
    """Vᵀv₀."""


class RidgePath(Path):
    """With XG orthonormal, b = Gv minimises ‖v₀ - v‖² + α‖SGv‖². One SVD of SG solves that for every α."""

    def __init__(self, plain: AssessedSolution, standardize: bool, per_weight: bool = False) -> None:
        super().__init__(plain, standardize)
        self._per_weight = per_weight
        self._unit = plain.factor.moments.weight if per_weight else 1.0
        self._has_own_scales = True
        self._least_alpha = np.inf
        """Of the calls so far, above zero."""

    def of_other_rows(self, plain: AssessedSolution) -> "RidgePath":
        """Return the path of another factor, with the penalty's scales of this one."""
        other = RidgePath(plain, self.standardize, self._per_weight)
        other.scales = self.scales
        other._has_own_scales = not self.standardize
        return other

    @cached_property
    def _spectrum(self) -> _Spectrum:
        p = self.scaled.p
        system = self.plain.system
        scales = self.scales
        if self.standardize and len(system.rank.dependent):
            # G must span the solutions that are shortest in the units of the penalty.
            system = self._standardized_system()
            scales = np.ones(p)
        R = system.scaled.R
        exponent = system.scaled.exponent
        SG = np.ldexp(scales, -exponent[:p])[:, None] * system.inverse_factor
        r = len(system.rank.independent)
        if r < p:
            R = triangular(R[:, np.r_[system.rank.independent, p : R.shape[1]]])
        spectrum = _spectrum_of(SG, R[:r, r:])
        return replace(spectrum, fitted=np.ldexp(spectrum.fitted, exponent[p:]))

    @cached_property
    def dropped(self) -> DroppedDirections | None:
        """None if the columns outnumber the rows, since X then leaves exactly nothing of them."""
        scaled = self.scaled
        has_rows = scaled.factor.moments.n - scaled.intercept > len(self.plain.system.rank.independent)
        return self._null_space if has_rows and len(scaled.R) >= scaled.p else None

    @cached_property
    def _null_space(self) -> DroppedDirections | None:
        return DroppedDirections.of(self.plain.system, self.scales * np.sqrt(self._unit))

    def dropped_share(self, alphas: Floats) -> float:
        return self.dropped.share(alphas) if self.dropped else 0.0

    def warn(self) -> None:
        if self.dropped:
            self.dropped.warn(self._least_alpha)

    def components(self) -> tuple[Floats, Floats, Floats]:
        """Return slopes B that make the columns of √w·X·B orthonormal; σ; and y's components there."""
        if not self.varies:
            return np.zeros((self.scaled.p, 0)), np.zeros(0), np.zeros((0, self.scaled.y.shape[1]))
        spectrum = self._spectrum
        return spectrum.SGV / self.scales[:, None], spectrum.sigma, spectrum.fitted

    def components_in(self, R: Floats, convert: Callable[[Floats], Floats]) -> tuple[Floats, Floats, Floats]:
        """Return `components` for better-conditioned columns U, given the factor of [U y].

        ``convert`` takes slopes of X to those of U. That factor makes B orthonormal again, each column
        against those of smaller σ, which cannot swamp it.
        """
        B, sigma, _ = self.components()
        B = B[:, np.argsort(sigma)]
        p = self.scaled.p
        k = R.shape[1] - p
        C = convert(B)
        Q, T = np.linalg.qr(R[:, :p] @ C)
        inverse = invert(T)
        rotated = np.hstack([Q.T @ R[:, p:], (C @ inverse).T])
        spectrum = _spectrum_of(self.scales[:, None] * B @ inverse, rotated)
        return spectrum.fitted[:, k:].T, spectrum.sigma, spectrum.fitted[:, :k]

    def _standardized_system(self) -> TriangularSystem:
        factor = self.plain.factor
        by = np.r_[1 / self.scales, np.ones(self.scaled.y.shape[1])]
        moments = replace(factor.moments, mean=factor.moments.mean * by)
        factor = replace(factor, moments=moments, R=factor.R * by, residuals=None)
        return TriangularSystem.of(EquilibratedFactor.of(factor, self.scaled.intercept))

    def _penalised(self, alphas: Floats) -> Floats:
        self._least_alpha = min(self._least_alpha, alphas.min())
        path = self._one_by_one(alphas) if self._has_own_scales and "_spectrum" not in vars(self) else None
        return self._polished(alphas, self._from_spectrum(alphas)) if path is None else path

    def _polished(self, alphas: Floats, path: Floats) -> Floats:
        """The spectrum leaves κ·eps of y in the fit. If a residual shows that, take a step on the factor."""
        scaled = self.scaled
        p = scaled.p
        noise = self.plain.accuracy.contraction * scaled.norms[p:]
        if scaled.factor.method != "tsqr" or (noise <= RSS_GOAL * np.sqrt(self.plain.rss)).all():
            return path
        left = Residuals.of(scaled.factor.about(scaled.intercept), path)
        return path + self._penalised_steps(alphas, path, left)

    def _one_by_one(self, alphas: Floats) -> Floats | None:
        """Solve for each alpha apart, if they are so few that this is quicker, and it has the digits."""
        scaled = self.scaled
        if scaled.p <= NARROW or len(scaled.R) < scaled.p or len(alphas) > _FEW_ALPHAS:
            return None
        path = []
        for alpha in alphas:
            ridge = Ridge(alpha=float(alpha), standardize=self.standardize, per_weight=self._per_weight)
            solution = ridge(scaled.factor, scaled.intercept)
            if not solution.has_digits:
                return None
            path.append(solution.slopes())
        return np.array(path)

    def _from_spectrum(self, alphas: Floats) -> Floats:
        spectrum = self._spectrum
        sigma = spectrum.sigma
        sqrt_alpha = np.sqrt(alphas)[:, None] * np.sqrt(self._unit)
        with np.errstate(over="ignore", divide="ignore"):
            kept = 1 / (1 + (sqrt_alpha * sigma) ** 2)
            sigma_kept = 1 / (1 / sigma + sqrt_alpha * sigma * sqrt_alpha)
            shrunk = sqrt_alpha * norms(spectrum.SGV, 1) > 1

        def combined(basis: Floats, shares: Floats) -> Floats:
            return np.tensordot(shares[:, :, None] * spectrum.fitted, basis, (1, 1)).mT

        # Sb = SGV·v = U·σv. The first has more digits where a column is hardly shrunk, else the second.
        path = combined(spectrum.SGV, kept)
        if spectrum.U is not None:
            path = np.where(shrunk[:, :, None], combined(spectrum.U, sigma_kept), path)
        return path / self.scales[:, None]

    def _penalised_steps(self, alphas: Floats, path: Floats, residuals: Residuals) -> Floats:
        """With B = GV, the inverse of XᵀWX + αS² is B·diag(1/(1 + ασ²))·Bᵀ."""
        scaled = self.scaled
        spectrum = self._spectrum
        sqrt_alpha = np.sqrt(alphas)[:, None, None] * np.sqrt(self._unit)
        B = np.ldexp(spectrum.SGV / self.scales[:, None], scaled.exponent[: scaled.p, None])
        shrunk = np.ldexp(sqrt_alpha * self.scales[:, None] * path, -scaled.exponent[scaled.p :])
        products = residuals.in_units_of(scaled)[0].hi
        descent = B.T @ products - sqrt_alpha * (spectrum.SGV.T @ shrunk)
        steps = B @ (descent / (1 + (sqrt_alpha * spectrum.sigma[:, None]) ** 2))
        if residuals.mixing is not None and self._null_space:
            steps += self._null_space.steps(alphas, products, shrunk)
        return scaled.in_user_units(steps)

    def decades(self) -> tuple[float, float]:
        return decades_of(self._spectrum.sigma, self._unit)


def decades_of(sigma: Floats, unit: float = 1.0) -> tuple[float, float]:
    """Return `Path.decades` for ridge, where unit·α = 1/σ² halves the component that belongs to σ."""
    halving = -2 * np.log10(sigma[sigma > 0]) - np.log10(unit)
    return halving.max() + 3, halving.min() - 4


def _spectrum_of(SG: Floats, v: Floats) -> _Spectrum:
    """Take the quickest method that leaves the least σ its digits."""
    lengths = norms(SG, 1)
    lengths = lengths[lengths > 0]
    in_range = SG.shape[1] > NARROW and 1e-100 < lengths.min() <= lengths.max() < 1e100
    if not in_range or lengths.max() > _MAX_SPREAD * lengths.min():
        U, sigma, V = _graded_svd(SG)
        return _Spectrum(U=U, sigma=sigma, SGV=SG @ V, fitted=V.T @ v)
    rotated = _orthogonalised(SG, v.T)
    SGV = rotated[: len(SG)]
    return _Spectrum(U=None, sigma=norms(SGV, 0), SGV=SGV, fitted=rotated[len(SG) :].T)


def _orthogonalised(A: Floats, below: Floats) -> Floats:
    """Return [A; below]·V, for the rotation V that makes the columns of A orthogonal.

    The eigenvectors of AᵀA do that for the long columns. The short ones are then freed of those, and are
    treated again. Each rotation is applied to the rows as they stand, which keeps the digits of every one.
    """
    n = len(A)
    values, rotation = np.linalg.eigh(A.T @ A)
    rows = np.vstack([A, below]) @ rotation
    while small := _count_small(values):
        short = rows[:, :small]
        long = rows[:, small : len(values)]
        # These angles are so small that a rotation is I + Θ, and that all can be made at once.
        angles = (long[:n].T @ short[:n]) / (values[small:, None] - values[:small])
        change = long @ angles
        long += short @ angles.T
        short -= change
        values, rotation = np.linalg.eigh(short[:n].T @ short[:n])
        short[:] = short @ rotation
    return np.asarray(rows)


def _count_small(values: Floats) -> int:
    """Return how many of the rising eigenvalues of AᵀA to find again, since all are off by eps of the last.

    The cut is at the widest gap nearby, so that no two on either side of it are close.
    """
    if EPS * values[-1] <= GOAL * values[0]:
        return 0
    first, last = np.searchsorted(values, values[-1] * np.array([_SMALL, 10 * _SMALL]))
    return int(first + np.diff(values[first - 1 : last + 1]).argmax())


def _graded_svd(A: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U, σ and V for a tall matrix whose rows are in any units.

    Jacobi's method keeps the digits of the small singular values. Given the transpose, which it takes only
    if that is square, it keeps those of the small entries of U too.
    """
    live = A.any(axis=1)
    U = np.zeros_like(A)
    if live.sum() <= A.shape[1]:
        V, sigma, U[live] = _jacobi(A[live].T)
    else:
        U[live], sigma, V = _jacobi(A[live])
    return U, sigma, V


def _jacobi(A: Floats) -> tuple[Floats, Floats, Floats]:
    # joba=2 allows for scaled rows and columns; jobr=0 and jobp=0 leave even the tiniest values as they are.
    values, U, V, work, _, info = scipy_linalg().lapack.dgejsv(A, joba=2, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("The SVD for the ridge path did not converge.")
    return U, values * (work[0] / work[1]), V
