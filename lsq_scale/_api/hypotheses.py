"""Joint tests of a fit's coefficients."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._errors import AccuracyWarning, correct_digits, listing, warn
from .._inference.wald import wald
from .._model.covariance import Covariance
from .._model.results import HypothesisTest
from .._types import EPS, Floats, Ints

if TYPE_CHECKING:
    from .fit import Fit


def require_inference(fit: Fit, purpose: str) -> tuple[Floats, Covariance]:
    """Return `Estimate.root` and the covariance, or say why there are none."""
    if fit._estimate.root is None or fit._covariance is None:
        raise ValueError(
            f"{purpose} needs standard errors, which a penalised or iterative fit does not have. Use ols."
        )
    return fit._estimate.root, fit._covariance


def model_test(fit: Fit) -> tuple[Floats, Floats]:
    """Return F and its p-value for the hypothesis that all coefficients but the intercept are zero."""
    estimate = fit._estimate
    if estimate.root is None or fit._covariance is None:
        unknown = np.full_like(estimate.residual_norm, np.nan)
        return unknown, unknown
    rank = estimate.root.shape[1] - estimate.intercept
    return wald(lambda matrix: matrix[1:], estimate.line.slopes, rank, estimate.root, fit._covariance)[:2]


def wald_test(fit: Fit, terms: str | Iterable[str]) -> HypothesisTest:
    root, covariance = require_inference(fit, "A Wald test")
    names = ["Intercept", *fit.names]
    rows = _rows(fit, terms)
    if unknown := [names[j] for j in rows[~fit._known()[rows]]]:
        raise ValueError(f"{listing(unknown)} cannot be tested: their standard errors are NaN.")
    if covariance.n_clusters is not None and len(rows) >= covariance.n_clusters:
        raise ValueError(
            f"With {covariance.n_clusters:,} clusters at most {covariance.n_clusters - 1:,} coefficients can "
            f"be tested at once, not {len(rows):,}."
        )
    C, values = _functions(fit, rows)
    statistic, pvalue, condition = wald(lambda matrix: C @ matrix, values, len(rows), root, covariance)
    if condition * EPS > 1e-8:
        warn(
            f"This test may have only {correct_digits(condition * EPS)} correct digits: its "
            "coefficients nearly determine each other. Test fewer at once, or centre the columns.",
            AccuracyWarning,
        )
    df = np.full_like(statistic, len(rows))
    return HypothesisTest.of((statistic, pvalue, df), fit._schema.vector)


def _functions(fit: Fit, rows: Ints) -> tuple[Floats, Floats]:
    """Return C and C·coef, for linear functions of the line that are zero just if the parameters are."""
    line = fit._estimate.line
    C = np.eye(1 + line.p)
    # The highest powers of a polynomial vanish together with the last columns of its basis.
    if fit._basis is not None and rows[0] + len(rows) <= line.p:
        return fit._to_parameters(C)[rows], fit._parameters()[rows]
    # Slopes that are zero add nothing to the intercept. Left in, a far origin would drown it.
    shift = line.shift.copy()
    shift[rows[rows > 0] - 1] = 0.0
    C[0, 1:] = -shift[: line.p]
    return C[rows], np.vstack([replace(line, shift=shift).intercept().hi, line.slopes])[rows]


def _rows(fit: Fit, terms: str | Iterable[str]) -> Ints:
    """Return the places of some coefficients, or of all those of a term, counting the intercept as 0."""
    asked = list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]
    if not asked or not all(isinstance(term, str) for term in asked):
        raise TypeError(
            f"terms must be the name of a coefficient or a term, or a list of them, not {terms!r}."
        )
    places: dict[str, list[int]] = {}
    for j, name in enumerate(fit.names, 1):
        places.setdefault(name, []).append(j)
    if fit._estimate.intercept:
        places.setdefault("Intercept", [0])
    groups = _formula_terms(fit)
    by_factors = {_factors(term): rows for term, rows in groups.items()}
    found = []
    for term in asked:
        if not (rows := places.get(term) or by_factors.get(_factors(term))):
            near = difflib.get_close_matches(term, groups, cutoff=0.5) or difflib.get_close_matches(
                term, places
            )
            hint = (
                f"The nearest are {listing(near)}." if near else f"It has {listing(list(groups or places))}."
            )
            raise ValueError(f"The model has no coefficient or term {term!r}. {hint}")
        found += rows
    return np.unique(found)


def _factors(term: str) -> tuple[str, ...]:
    """Spell a term so that spaces, backquotes and the order of an interaction do not count."""
    return tuple(sorted(re.sub(r"[\s`]", "", term).split(":")))


def _formula_terms(fit: Fit) -> dict[str, list[int]]:
    """Return the places of the coefficients of each term."""
    if fit._schema.encoding is None or fit._basis is not None:
        return {}
    from .._formula.design import Design

    return {term: [1 + j for j in own] for term, own in Design.restore(fit._schema).columns_by_term().items()}
