"""Joint tests of a fit's coefficients."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._errors import listing
from .._messages import Message, Remedy
from .._model.covariance import Covariance
from .._model.estimate import Estimate
from .._model.records import FitRecord
from .._model.results import HypothesisTest
from .._numerics.blas_threads import scipy_linalg
from .._numerics.double import Double
from .._numerics.matmul import exact_matmul, matmul
from .._numerics.norms import norms
from .._types import Floats, Ints
from .parameters import has_stderr
from .residuals import unit_rows
from .wald import FTest, wald


def require_inference(fit: FitRecord, purpose: str) -> Covariance:
    """Return the covariance, or say why there is none."""
    if fit.estimate.root is None and fit.interpolates:
        raise ValueError(f"{purpose} needs standard errors, and so more rows than parameters.")
    if fit.estimate.root is None or fit.covariance is None:
        raise ValueError(
            Message(
                f"{purpose} needs standard errors, which a penalised or iterative fit does not have. ",
                Remedy.PLAIN_FIT,
            )
        )
    return fit.covariance


def model_test(fit: FitRecord) -> FTest:
    """Test that the fitted values are constant; or zero, where the model holds no constant."""
    estimate = fit.estimate
    if estimate.root is None or fit.covariance is None:
        return FTest.undefined(len(fit.schema.targets))
    tested = _independent_slopes(estimate, estimate.root)
    coef = estimate.line.coef
    if estimate.constant is None:
        return wald(lambda matrix: matrix[tested], coef[tested], estimate.inverse_factor, fit.covariance)
    # The slopes are a multiple of c, which gives the constant, if each is cⱼ/cᵢ times slope i.
    c = estimate.constant[tested - 1]
    i = int(np.argmax(np.abs(c) / norms(estimate.root[tested], 1)))
    C = np.eye(len(estimate.root))[tested]
    C[:, tested[i]] -= c / c[i]
    C = np.delete(C, i, axis=0)
    return wald(partial(matmul, C), exact_matmul(C, coef), estimate.inverse_factor, fit.covariance)


def _independent_slopes(estimate: Estimate, root: Floats) -> Ints:
    """Return the positions of slopes that determine the others, in a solution of minimum norm."""
    rank = root.shape[1] - estimate.intercept
    if rank in (0, estimate.line.p):
        return 1 + np.arange(rank)
    order: Ints = scipy_linalg().qr(unit_rows(root[1:])[0].T, mode="r", pivoting=True)[1]
    return 1 + order[:rank]


def wald_test(fit: FitRecord, terms: Sequence[str]) -> HypothesisTest:
    """Test that the named coefficients, and all those of the named terms, are zero."""
    covariance = require_inference(fit, "A Wald test")
    tested = _positions(fit, terms)
    names = ("Intercept", *fit.names)
    unknown = [names[j] for j in tested[~has_stderr(fit)[tested]]]
    if unknown:
        raise ValueError(f"{listing(unknown)} cannot be tested: their standard errors are NaN.")
    if covariance.n_clusters is not None and len(tested) >= covariance.n_clusters:
        raise ValueError(
            f"With {covariance.n_clusters:,} clusters at most {covariance.n_clusters - 1:,} coefficients can "
            f"be tested at once, not {len(tested):,}."
        )
    C, values = _restrictions(fit, tested)
    test = wald(partial(matmul, C), values, fit.estimate.inverse_factor, covariance)
    df = np.full_like(test.statistic, len(tested))
    return HypothesisTest.of((test.statistic, test.pvalue, df), fit.schema.vector)


def _restrictions(fit: FitRecord, tested: Ints) -> tuple[Floats, Double]:
    """Return C and C·coef, such that C·coef is zero if and only if the tested parameters are."""
    line = fit.estimate.line
    C = np.eye(1 + line.p)
    # The highest powers of a polynomial vanish together with the last columns of its basis, so a test of
    # them all needs no conversion to powers, which would be ill-conditioned.
    highest_powers = tested[0] + len(tested) > line.p
    if fit.basis is not None and not highest_powers:
        C, values = fit.basis.restrictions(line, tested)
        return C, Double.of(values)
    # Under the hypothesis the tested slopes add nothing to the intercept, so their shifts are left out of
    # it. For a column far from zero, shift·slope would swamp the rest.
    shift = line.shift.copy()
    shift[tested[tested > 0] - 1] = 0.0
    C[0, 1:] = -shift[: line.p]
    return C[tested], Double.joined(replace(line, shift=shift).intercept()[None], line.coef[1:])[tested]


def _positions(fit: FitRecord, terms: Sequence[str]) -> Ints:
    """Return the positions of some coefficients, or of all those of a term, counting the intercept as 0."""
    by_name: dict[str, list[int]] = {}
    for j, name in enumerate(fit.names, 1):
        by_name.setdefault(name, []).append(j)
    if fit.estimate.intercept:
        by_name.setdefault("Intercept", [0])
    by_term = _formula_terms(fit)
    by_factors = {_factors(term): positions for term, positions in by_term.items()}
    found = []
    for term in terms:
        positions = by_name.get(term) or by_factors.get(_factors(term))
        if not positions:
            raise _no_such_term(term, list(by_term), list(by_name))
        found += positions
    return np.unique(found)


def _no_such_term(term: str, terms: list[str], names: list[str]) -> ValueError:
    near = difflib.get_close_matches(term, terms, cutoff=0.5) or difflib.get_close_matches(term, names)
    hint = f"The nearest are {listing(near)}." if near else f"It has {listing(terms or names)}."
    return ValueError(f"The model has no coefficient or term {term!r}. {hint}")


def _factors(term: str) -> tuple[str, ...]:
    """Spell a term so that spaces, backquotes and the order of an interaction do not count."""
    return tuple(sorted(re.sub(r"[\s`]", "", term).split(":")))


def _formula_terms(fit: FitRecord) -> dict[str, list[int]]:
    """Return the positions of the coefficients of each term."""
    if fit.schema.encoding is None or fit.basis is not None:
        return {}
    from .._formula.design import Design

    columns = Design.restore(fit.schema).columns_by_term()
    return {term: [1 + j for j in own] for term, own in columns.items()}
