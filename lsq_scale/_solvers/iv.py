"""Two-stage least squares, from the factor of the regressors and the instruments together.

Both stages are one solution: the endogenous columns stand once more behind the targets, with their
first-stage coefficients. One pass over the residuals then refines both.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from .._errors import RankWarning, listing, warn
from .._model.factor import RFactor
from .._model.images import Images
from .._model.instruments import Roles
from .._numerics.blas_threads import scipy_linalg
from .._numerics.double import Double, high_part, led_by
from .._numerics.lapack import back_substitute, invert, triangular
from .._numerics.matmul import exact_matmul, matmul
from .._numerics.norms import norms
from .._types import EPS, Floats, Ints
from .accuracy import RSS_GOAL, Accuracy
from .cautions import warn_of_narrow_types, warn_of_rank
from .equilibrated import EquilibratedFactor
from .inverse_factor import INVERSE_FACTOR_GOAL, bordered, orthonormalised, orthonormalised_with
from .iv_accuracy import TwoStageAccuracy
from .ols import Unpenalised
from .rank import find_rank
from .solution import AssessedSolution, Correction
from .system import TriangularSystem


class NotIdentified(Exception):
    """The instruments do not determine the coefficients of the endogenous columns."""

    def __init__(self, endogenous: Ints, unused: Ints) -> None:
        self.endogenous = endogenous
        """Those at fault."""
        self.unused = unused
        """The instruments that add nothing to the other columns."""


def two_stage(factor: RFactor, intercept: bool, roles: Roles) -> TwoStage:
    """Minimise the part of the residuals that the instruments and the exogenous columns explain."""
    scaled = EquilibratedFactor.of(_with_targets(factor, roles.endogenous), intercept)
    return _on_regressors(TriangularSystem.of(scaled, np.sort(roles.regressors)), roles)


def _on_regressors(plain: TriangularSystem, roles: Roles) -> TwoStage:
    scaled = plain.scaled
    k = scaled.y.shape[1] - len(roles.endogenous)
    whole = TriangularSystem.of(scaled, np.union1d(roles.exogenous, roles.instruments))
    first = _without_dependence(whole, roles)
    used = np.intersect1d(roles.instruments, first.rank.independent)

    # In the triangle of [instruments, regressors, y], the first rows hold what the instruments explain.
    basis = first.rank.independent
    kept = plain.rank.independent
    q = len(kept)
    explained = triangular(scaled.R[:, np.concatenate([basis, kept, scaled.p + np.arange(k)])])
    explained = explained[: len(basis), len(basis) :]
    U = triangular(np.pad(explained, ((0, max(q + 1 - len(basis), 0)), (0, 0))))
    rank = find_rank(U[:q, :q], norms(U[:q, :q], 0), scaled.rank_noise()[kept])
    if len(rank.independent) < q:
        at_fault = np.intersect1d(roles.endogenous, kept[rank.unidentified()])
        raise NotIdentified(
            at_fault if len(at_fault) else roles.endogenous, np.setdiff1d(roles.instruments, used)
        )

    G = plain.over_all_columns(invert(U[:q, :q]))
    slopes = np.hstack([plain.over_all_columns(back_substitute(U[:q, :q], U[:q, q:])), first.slopes[:, k:]])
    system = replace(plain, inverse_factor=G, row_norms=norms(G, 1), slopes=slopes)
    gamma = first.solve(scaled.X.T @ (scaled.y[:, :k] - scaled.X @ slopes[:, :k]))
    fitted = high_part(_fitted(G, slopes[:, k:], roles.endogenous))
    return TwoStage(
        system=system,
        accuracy=TwoStageAccuracy(system, Accuracy(first), fitted, gamma),
        coef=scaled.with_level(slopes),
        rss=scaled.rss(slopes),
        roles=roles,
        plain=plain,
        first=first,
        used=used,
        knows_instruments=AssessedSolution.of(whole).can_refine,
        excess=norms(U[q:, q:], 0),
    )


def _with_targets(factor: RFactor, columns: Ints) -> RFactor:
    """Return a factor with some columns of X once more, as further targets."""
    at = np.append(np.arange(factor.R.shape[1]), columns)
    return replace(
        factor,
        moments=factor.moments.of_columns(factor.moments.mean[at], slice(None)),
        R=factor.R[:, at],
        gram_noise=factor.gram_noise[at],
        qr_noise=factor.qr_noise[at],
    )


def _without_dependence(whole: TriangularSystem, roles: Roles) -> TriangularSystem:
    """Return the first stage on independent columns, with as few instruments among them as can be."""
    if not len(whole.rank.unidentified()):
        return whole
    scaled = whole.scaled
    exogenous = TriangularSystem.of(scaled, roles.exogenous).rank.independent
    count = len(exogenous)
    candidates = np.setdiff1d(roles.instruments, whole.rank.constant)
    rest = triangular(scaled.R[:, np.append(exogenous, candidates)])[count:, count:]
    if rest.size:
        order = scipy_linalg().qr(rest / scaled.rank_noise()[candidates], mode="r", pivoting=True)[1]
        candidates = candidates[order]
    chosen = candidates[: max(len(whole.rank.independent) - count, 0)]
    return TriangularSystem.of(scaled, np.union1d(exogenous, chosen))


def _fitted(G: Floats, first_stage: Double | Floats, endogenous: Ints) -> Double | Floats:
    """Put their first stages in place of the endogenous columns, in some combinations of the columns."""
    exogenous = G.copy()
    exogenous[endogenous] = 0.0
    return matmul(first_stage, G[endogenous]) + exogenous


@dataclass(frozen=True, kw_only=True)
class TwoStage(Unpenalised):
    """`system` has the rank of the regressors, and the inverse factor of their fitted values."""

    accuracy: TwoStageAccuracy
    roles: Roles
    plain: TriangularSystem
    """Least squares on the regressors."""
    first: TriangularSystem
    used: Ints
    """The instruments in that."""
    knows_instruments: bool
    """Whether the factor can decide which of them depend on others."""
    excess: Floats
    """The norm of what the instruments explain of each target's residuals, for Sargan's test."""
    corrected_stages: tuple[Double | Floats, Double | Floats] | None = None
    """The `fitted_inverse` and the `first_inverse`, if the data have corrected them."""

    @property
    def k(self) -> int:
        return len(self.excess)

    @property
    def condition_number(self) -> float:
        """That of the worse stage. Weak instruments count for the second."""
        if not self.knows_instruments:
            return np.inf
        return max(super().condition_number, self.first.rank.condition.value, self.accuracy.weakness)

    @property
    def _shortest(self) -> slice:
        return slice(self.k)

    def _solved_with(self, plain: TriangularSystem) -> Self:
        return cast(Self, _on_regressors(plain, self.roles))

    @property
    def can_refine(self) -> bool:
        return self.knows_instruments and super().can_refine

    @property
    def worth_refining(self) -> bool:
        """QR costs less than to correct the inverse factors of a Gram matrix."""
        return self.can_refine and (self.factor.method == "tsqr" or not self.has_rough_inverses)

    # Refining

    def step(self, descent: Double, rss: Floats) -> Floats:
        k = self.k
        first_step = self.first.solve(descent.hi[:, k:])
        # The instruments' products with the residuals do not vanish, but cancel along the first stage.
        products = descent.hi[:, :k].copy()
        products[self.roles.endogenous] = exact_matmul((self.coef[1:, k:] + first_step).T, descent[:, :k]).hi
        return np.hstack([self.system.solve(products), first_step])

    def corrected(self, products: Double, rss: Floats) -> Correction:
        correction = super().corrected(products, rss)
        assert isinstance(correction.solution, TwoStage)
        return replace(correction, solution=correction.solution._with_excess(products))

    def _with_excess(self, products: Double) -> Self:
        """Find `excess` from the products with the residuals of any coefficients that are near these."""
        basis = self.first_inverse()
        explained = exact_matmul(basis.T, products[:, : self.k]).hi
        lead = int(self.scaled.intercept)
        columns = exact_matmul(self.scaled.X, basis[1:, lead:]).hi
        Q = np.linalg.qr(columns.T @ exact_matmul(self.scaled.X, self.fitted_inverse()[1:, lead:]).hi).Q
        explained = explained[lead:]
        return replace(self, excess=norms(explained - Q @ (Q.T @ explained), 0))

    # The inverse factors, each with a row for the constant term

    def fitted_inverse(self) -> Double | Floats:
        """Return what takes all the columns to the orthonormal fitted regressors."""
        if self.corrected_stages is not None:
            return self.corrected_stages[0]
        return high_part(self._exact_fitted_inverse())

    def _exact_fitted_inverse(self) -> Double:
        exact = _fitted(self.system.inverse_factor, self.coef[1:, self.k :], self.roles.endogenous)
        assert isinstance(exact, Double)
        low = np.pad(exact.lo, ((1, 0), (int(self.scaled.intercept), 0)))
        return Double(bordered(self.scaled, exact.hi), low)

    def first_inverse(self) -> Double | Floats:
        if self.corrected_stages is not None:
            return self.corrected_stages[1]
        return bordered(self.scaled, self.first.inverse_factor)

    @property
    def has_rough_inverses(self) -> bool:
        return 2 * self.inverse_factor_error > RSS_GOAL

    def rough_inverse(self) -> None:
        """The fitted regressors are known only once the first stage is refined: see `with_inverses`."""

    def inverse_columns(self) -> Double:
        """Return the columns whose images `with_inverses` needs."""
        return Double.joined(self._exact_fitted_inverse().T, Double.of(self.first_inverse()).T).T

    def with_inverses(self, products: Double, images: Images) -> Self:
        """Correct the inverse factors, given the products of the residuals and of the `inverse_columns`."""
        fitted = self._exact_fitted_inverse()
        q = fitted.hi.shape[1]
        own = Double.of(bordered(self.scaled, self.system.inverse_factor))
        fitted, own = orthonormalised_with(fitted, own, images[:q])
        first = orthonormalised(Double.of(self.first_inverse()), images[q:])
        return replace(
            self,
            corrected_inverse=self._rounded(own),
            corrected_stages=(self._rounded(fitted), self._rounded(first)),
        )._with_excess(products)

    def _rounded(self, G: Double) -> Double | Floats:
        """Keep the low part only where products with G cancel."""
        size = led_by(0.0, self.accuracy.size[: self.scaled.p])
        return G if EPS * np.linalg.norm(size[:, None] * G.hi) > INVERSE_FACTOR_GOAL else G.hi

    # Finishing

    def warn(self, names: tuple[str, ...]) -> None:
        self.warn_of_digits()
        regressors = self.roles.regressors
        places = np.zeros(len(names), dtype=np.int64)
        places[regressors] = np.arange(len(regressors))
        own_names = tuple(names[j] for j in regressors)
        absorbed = self.factor.given_norms is not None
        warn_of_rank(self.system.rank.renumbered(places), own_names, self.scaled.intercept, absorbed)
        unused = [names[j] for j in np.setdiff1d(self.roles.instruments, self.used)]
        if unused:
            warn(
                f"These instruments add nothing to the other columns, and are left out: {listing(unused)}.",
                RankWarning,
            )
        warn_of_narrow_types(self.plain, names)

    def first_stage(self) -> Unpenalised:
        """Return the first stage alone. Of its targets, only those past the first k have a meaning."""
        return Unpenalised(
            system=self.first,
            accuracy=self.accuracy.first,
            coef=self.coef,
            rss=self.rss,
            refined_errors=self.refined_errors,
            corrected_inverse=None if self.corrected_stages is None else self.corrected_stages[1],
        )

    def _plain_system(self) -> TriangularSystem:
        return self.plain

    def residual_errors(self) -> Floats:
        return np.asarray(super().residual_errors() * np.hypot(1.0, self.accuracy.weakness))
