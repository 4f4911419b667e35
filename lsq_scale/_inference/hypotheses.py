"""Joint tests of a fit's coefficients."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._errors import AccuracyWarning, correct_digits, listing, warn
from .._messages import Message, Remedy
from .._model.covariance import Covariance
from .._model.records import FitRecord
from .._model.results import HypothesisTest
from .._types import EPS, Floats, Ints
from .parameters import has_stderr, parameters, to_parameters
from .wald import FTest, wald

_MAX_ERROR = 1e-8  # the relative error of F past which a test warns


def require_inference(fit: FitRecord, purpose: str) -> tuple[Floats, Covariance]:
    """Return the estimate's inverse factor and the covariance, or say why there are none."""
    if fit.estimate.root is None or fit.covariance is None:
        raise ValueError(
            Message(
                f"{purpose} needs standard errors, which a penalised or iterative fit does not have. ",
                Remedy.PLAIN_FIT,
            )
        )
    return fit.estimate.root, fit.covariance


def model_test(fit: FitRecord) -> FTest:
    """Test that all coefficients but the intercept are zero."""
    estimate = fit.estimate
    if estimate.root is None or fit.covariance is None:
        return FTest.undefined(len(fit.schema.targets))
    rank = estimate.root.shape[1] - estimate.intercept
    return wald(lambda matrix: matrix[1:], estimate.line.slopes, rank, estimate.root, fit.covariance)


def wald_test(fit: FitRecord, terms: Sequence[str]) -> HypothesisTest:
    """Test that the named coefficients, and all those of the named terms, are zero."""
    inverse_factor, covariance = require_inference(fit, "A Wald test")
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
    test = wald(lambda matrix: C @ matrix, values, len(tested), inverse_factor, covariance)
    if test.condition * EPS > _MAX_ERROR:
        warn(
            f"This test may have only {correct_digits(test.condition * EPS)} correct digits: its "
            "coefficients nearly determine each other. Test fewer at once, or centre the columns.",
            AccuracyWarning,
        )
    df = np.full_like(test.statistic, len(tested))
    return HypothesisTest.of((test.statistic, test.pvalue, df), fit.schema.vector)


def _restrictions(fit: FitRecord, tested: Ints) -> tuple[Floats, Floats]:
    """Return C and C·coef, such that C·coef is zero if and only if the tested parameters are."""
    line = fit.estimate.line
    C = np.eye(1 + line.p)
    # The highest powers of a polynomial vanish together with the last columns of its basis, so a test of
    # them all needs no conversion to powers, which would be ill-conditioned.
    highest_powers = tested[0] + len(tested) > line.p
    if fit.basis is not None and not highest_powers:
        return to_parameters(fit, C)[tested], parameters(fit)[tested]
    # Under the hypothesis the tested slopes add nothing to the intercept, so their shifts are left out of
    # it. For a column far from zero, shift·slope would swamp the rest.
    shift = line.shift.copy()
    shift[tested[tested > 0] - 1] = 0.0
    C[0, 1:] = -shift[: line.p]
    values = np.vstack([replace(line, shift=shift).intercept().hi, line.slopes])
    return C[tested], values[tested]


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
