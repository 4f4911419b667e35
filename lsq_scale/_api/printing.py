"""What a fit shows of itself: as a frame, as text and as HTML."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._errors import correct_digits
from .._inference.findings import p_phrase, p_text
from .._report.typeset import Section, number, shortened
from .._types import EPS, Floats
from .arguments import check_count
from .hypotheses import model_test

if TYPE_CHECKING:
    import pandas as pd

    from .fit import Fit

MAX_TERMS = 50
_MAX_TARGETS = 5
_FEW_CLUSTERS = 30
_SEE_ALL = "table() and text() give them all."


def columns_of(fit: Fit, level: float) -> tuple[list[str], dict[str, Floats]]:
    """Return the names of the terms, and each column of the table with shape (terms, k)."""
    coef, stderr = fit._parameters(), fit._stderr()
    reach = fit._critical(level) * stderr
    columns = {
        "coef": coef,
        "stderr": stderr,
        "t": fit._tvalues(),
        "pvalue": fit._pvalues(),
        "lower": coef - reach,
        "upper": coef + reach,
    }
    first = 0 if fit._estimate.intercept else 1
    return ["Intercept", *fit.names][first:], {key: values[first:] for key, values in columns.items()}


def frame(fit: Fit, level: float) -> pd.DataFrame:
    import pandas as pd

    terms, columns = columns_of(fit, level)
    index = pd.Index(terms, name="term")
    if not fit._schema.vector:
        index = pd.MultiIndex.from_product([fit._schema.targets, terms], names=["target", "term"])
    return pd.DataFrame({key: values.T.ravel() for key, values in columns.items()}, index=index)


def sections(fit: Fit, max_terms: int | None = MAX_TERMS, level: float = 0.95) -> list[Section]:
    """Lay out a fit. Without ``max_terms``, no term or target is left out and no name is shortened."""
    if max_terms is not None:
        max_terms = check_count("max_terms", max_terms)
    names, columns = columns_of(fit, level)
    if not np.isfinite(columns["stderr"]).any():
        columns = {"coef": columns["coef"]}
    elif fit.diagnostics is not None and fit._basis is None and len(fit.diagnostics.vif):
        vif = np.r_[[np.nan] * fit._estimate.intercept, fit.diagnostics.vif]
        columns["VIF"] = np.broadcast_to(vif[:, None], columns["coef"].shape)
    header = ["", *(f"{key} {100 * level:g}%" if key in ("lower", "upper") else key for key in columns)]
    targets, setting, (fvalues, pvalues) = fit._schema.targets, list(_setting(fit)), model_test(fit)
    shown = targets if max_terms is None else targets[:_MAX_TARGETS]
    if len(shown) < len(targets):
        setting.append(f"Not shown: the last {_count(len(targets) - len(shown), 'target')}; {_SEE_ALL}")
    found = [] if fit.diagnostics is None else fit.diagnostics.findings

    laid_out = [Section(_title(fit, max_terms is None), setting)]
    for t, target in enumerate(shown):
        rows, notes = _rows(fit, names, {key: values[:, t] for key, values in columns.items()}, max_terms)
        notes += _quality(fit, t, fvalues[t], pvalues[t])
        laid_out.append(Section("" if len(targets) == 1 else f"Target {target}", (), [header, *rows], notes))
        if own := [finding for finding in found if (finding.target or 0) == t]:
            laid_out.append(Section("Diagnostics", findings=own))
    return laid_out


def _rows(
    fit: Fit, names: list[str], columns: dict[str, Floats], most: int | None
) -> tuple[list[list[str]], list[str]]:
    """Return the rows of one target's table, and notes on them."""
    coef, notes, hidden = columns["coef"], [], 0
    chosen = np.arange(len(coef))
    if most is not None and len(coef) > most:
        if fit.l1_ratio and not coef.all():
            chosen = np.flatnonzero(coef)
            notes.append(f"Not shown: {_count(len(coef) - len(chosen), 'coefficient')} of exactly 0.")
        if hidden := max(len(chosen) - most, 0):
            notes.append(f"Not shown: {_count(hidden, 'term')} in the middle; {_SEE_ALL}")
            chosen = np.delete(chosen, np.arange(hidden) + (most + 1) // 2)
    labels = [names[j] for j in chosen]
    rows = [
        [label, *(_cell(key, values[j]) for key, values in columns.items())]
        for j, label in zip(chosen, labels if most is None else shortened(labels), strict=True)
    ]
    if hidden:
        rows.insert((len(rows) + 1) // 2, ["...", *[""] * len(columns)])
    if "stderr" in columns and np.isnan(columns["stderr"][chosen]).any():
        notes.append("A dash marks what the data do not determine.")
    return rows, notes


def _cell(key: str, value: float) -> str:
    if np.isnan(value):
        return "" if key == "VIF" else "-"
    if key == "pvalue":
        return p_text(value)
    if key in ("t", "VIF"):
        return f"{value:z.2f}" if abs(value) < 1e5 else f"{value:.1e}"
    return number(value)


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _title(fit: Fit, whole: bool) -> str:
    kind = "Least squares"
    if fit.degree is not None:
        kind = f"Polynomial of degree {fit.degree}"
    elif fit.l1_ratio == 1:
        kind = f"Lasso (alpha {fit.alpha:.6g})"
    elif fit.l1_ratio is not None:
        kind = f"Elastic net (alpha {fit.alpha:.6g}, l1_ratio {fit.l1_ratio:.6g})"
    elif fit.alpha:
        kind = f"Ridge (alpha {fit.alpha:.6g})"
    left, right = (
        (names if whole else shortened(names))[0] if len(names) == 1 else _count(len(names), noun)
        for names, noun in ((fit._schema.targets, "target"), (fit._schema.names, "column"))
    )
    return f"{kind}: {left} on {right}"


def _setting(fit: Fit) -> Iterator[str]:
    """Yield what holds for all targets."""
    rows = _count(fit.n_rows, "weighted row" if fit._weighted else "row")
    if fit.n_dropped:
        rows += f", after dropping {fit.n_dropped:,} with a missing value"
    if fit._effective_rows is not None:
        rows += f", which count as {fit._effective_rows:,.1f} after forgetting"
    yield rows

    run = f"Method {fit.method} on {fit.device}, {_count(fit.passes, 'read')} of the data"
    if fit.rank is not None and fit.rank < (p := fit._estimate.line.p):
        run += f", rank {fit.rank:,} for {_count(p, 'column')}"
    elif fit.condition_number is not None:
        run += f", condition number {fit.condition_number:.3g}"
    yield run
    epochs = "" if fit.history is None else f" after {_count(len(fit.history), 'epoch')}"
    if fit.converged is not None and (epochs or not fit.converged):
        yield f"Converged{epochs}" if fit.converged else f"NOT CONVERGED{epochs}"
    if fit.cv is not None:
        count, folds = fit.cv.mse.shape
        error = f"held-out MSE {number(fit.cv.mse.mean(axis=1).min())}"
        best = f", the best of {count:,} {'alphas' if fit.degree is None else 'degrees'}" if count > 1 else ""
        yield f"Validated on {_count(folds, 'fold')}: {error}{best}"

    if fit.n_clusters is not None:
        caution = "; with so few they are rough" if fit.n_clusters < _FEW_CLUSTERS else ""
        uncorrected = " (HC0)" if fit.cov_type == "cluster-HC0" else ""
        yield f"Standard errors: clustered{uncorrected}, by {fit.n_clusters:,} clusters{caution}"
    elif fit.cov_type is not None and fit.df_resid > 0:
        kinds = {"classical": "classical", "forgetting": "classical, allowing for forgetting"}
        yield f"Standard errors: {kinds.get(fit.cov_type, f'robust ({fit.cov_type})')}"
    if fit.cov_type is not None and 1e-5 < (doubt := EPS * (fit.condition_number or 0.0)) < 1:
        yield f"At this condition number, they may have only {_count(correct_digits(doubt), 'correct digit')}"
    if fit.cov_type is not None and fit.df_resid <= 0:
        yield "No standard errors: there are no more rows than parameters"


def _quality(fit: Fit, t: int, fvalue: float, pvalue: float) -> Iterator[str]:
    """Yield how well one target is fitted."""
    estimate, facts = fit._estimate, []
    r2, adjusted, residual = np.atleast_1d(fit.r2)[t], np.atleast_1d(fit.adj_r2)[t], estimate.residual_norm[t]
    if not np.isnan(r2):
        # Enough digits to tell a close fit from an exact one.
        digits = int(np.clip(2 - np.log10(1 - r2), 4, 15)) if r2 < 1 else 4
        facts.append(f"{'R' if estimate.intercept else 'Uncentred R'}-squared {r2:z.{digits}f}")
        if fit.cov_type is not None and not np.isnan(adjusted):
            facts.append(f"adjusted {adjusted:z.{digits}f}")
    facts.append(f"RMSE {number(residual / np.sqrt(estimate.moments.weight))}")
    yield ", ".join(facts)
    if not np.isnan(fvalue):
        df = f"{fit.rank:,} and {round(fit._df(), 1):,.15g} degrees of freedom"
        yield f"F = {number(fvalue)} on {df}, {p_phrase(pvalue)}"
    elif fit.cov_type not in (None, "classical") and fit.rank and fit.df_resid > 0 and residual:
        yield "No F test of all coefficients at once: their covariance is singular"
