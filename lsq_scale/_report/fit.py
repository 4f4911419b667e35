"""What a fit shows of itself: a pandas frame, or sections to be set as text or HTML."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._errors import correct_digits, listing
from .._inference import goodness
from .._inference.hypotheses import model_test
from .._inference.parameters import coefficient_table
from .._inference.wald import FTest
from .._model.covariance import Covariance
from .._model.records import FitRecord
from .._solvers.accuracy import RSS_GOAL
from .._types import EPS, Floats
from .effects import effects_lines
from .instruments import instrument_lines, sargan_lines
from .typeset import Section, counted, number, p_phrase, p_text, shortened

if TYPE_CHECKING:
    import pandas as pd

MAX_TERMS = 50
_MAX_TARGETS = 5
_FEW_CLUSTERS = 30
_SEE_ALL = "table() and text() give them all."
_UNDETERMINED = "A dash marks what the data do not determine."
_FIXED = "A dash marks what the constraints fix, or the data do not determine."


def frame(fit: FitRecord, level: float) -> pd.DataFrame:
    import pandas as pd

    table = coefficient_table(fit, level)
    index = pd.Index(table.names, name="term")
    if not fit.schema.vector:
        index = pd.MultiIndex.from_product([fit.schema.targets, table.names], names=["target", "term"])
    return pd.DataFrame({key: values.T.ravel() for key, values in table.columns().items()}, index=index)


def sections(fit: FitRecord, max_terms: int | None = MAX_TERMS, level: float = 0.95) -> list[Section]:
    """Lay out a fit. Without ``max_terms``, no term or target is left out and no name is shortened."""
    whole = max_terms is None
    targets = fit.schema.targets
    shown = targets if whole else targets[:_MAX_TARGETS]
    preamble = [
        _rows_line(fit, whole),
        *effects_lines(fit, whole),
        *_method_lines(fit),
        *_restriction_lines(fit),
        *_stderr_lines(fit, whole),
        *instrument_lines(fit, whole),
    ]
    if len(shown) < len(targets):
        preamble.append(f"Not shown: the last {counted(len(targets) - len(shown), 'target')}; {_SEE_ALL}")
    laid_out = [Section(title=_title(fit, whole), before=preamble)]

    names, columns = _columns(fit, level)
    header = ["", *(f"{key} {100 * level:g}%" if key in ("lower", "upper") else key for key in columns)]
    f_test = model_test(fit)
    findings = () if fit.diagnostics is None else fit.diagnostics.findings
    for t, target in enumerate(shown):
        own_columns = {key: values[:, t] for key, values in columns.items()}
        rows, notes = _rows(names, own_columns, max_terms, sparse=bool(fit.l1_ratio))
        if fit.estimate.n_constraints:
            notes = [_FIXED if note == _UNDETERMINED else note for note in notes]
        laid_out.append(
            Section(
                title="" if len(targets) == 1 else f"Target {target}",
                table=[header, *rows],
                after=[*notes, _goodness_line(fit, t), *_f_test_lines(fit, f_test, t), *sargan_lines(fit, t)],
            )
        )
        # A finding about X alone has no target, and goes with the first.
        own_findings = [finding for finding in findings if (finding.target or 0) == t]
        if own_findings:
            laid_out.append(Section(title="Diagnostics", findings=own_findings))
    return laid_out


def _columns(fit: FitRecord, level: float) -> tuple[tuple[str, ...], dict[str, Floats]]:
    """Return the names of the terms, and the columns that are worth printing, each of shape (terms, k)."""
    table = coefficient_table(fit, level)
    if not np.isfinite(table.stderr).any():
        return table.names, {"coef": table.coef}
    columns = table.columns()
    if fit.diagnostics is not None and fit.basis is None and len(fit.diagnostics.vif):
        vif = fit.diagnostics.vif
        if fit.estimate.intercept:
            vif = np.r_[np.nan, vif]
        columns["VIF"] = np.broadcast_to(vif[:, None], table.coef.shape)
    return table.names, columns


def _rows(
    names: tuple[str, ...], columns: dict[str, Floats], max_terms: int | None, sparse: bool
) -> tuple[list[list[str]], list[str]]:
    """Return the rows of one target's table, and notes on them. A ``sparse`` fit hides its zeros first."""
    coef = columns["coef"]
    chosen = np.arange(len(coef))
    hidden = 0
    notes = []
    if max_terms is not None and len(coef) > max_terms:
        if sparse and not coef.all():
            chosen = np.flatnonzero(coef)
            notes.append(f"Not shown: {counted(len(coef) - len(chosen), 'coefficient')} of exactly 0.")
        hidden = max(len(chosen) - max_terms, 0)
        if hidden:
            notes.append(f"Not shown: {counted(hidden, 'term')} in the middle; {_SEE_ALL}")
            chosen = np.delete(chosen, np.arange(hidden) + (max_terms + 1) // 2)
    labels = [names[j] for j in chosen]
    if max_terms is not None:
        labels = shortened(labels)
    rows = [
        [label, *(_cell(key, values[j]) for key, values in columns.items())]
        for j, label in zip(chosen, labels, strict=True)
    ]
    if hidden:
        rows.insert((len(rows) + 1) // 2, ["...", *[""] * len(columns)])
    if "stderr" in columns and np.isnan(columns["stderr"][chosen]).any():
        notes.append(_UNDETERMINED)
    return rows, notes


def _cell(key: str, value: float) -> str:
    if np.isnan(value):
        return "" if key == "VIF" else "-"
    if key == "pvalue":
        return p_text(value)
    if key in ("t", "VIF"):
        return f"{value:z.2f}" if abs(value) < 1e5 else f"{value:.1e}"
    return number(value)


def kind_of(fit: FitRecord) -> str:
    if fit.degree is not None:
        return f"Polynomial of degree {fit.degree}"
    if fit.l1_ratio == 1:
        return f"Lasso (alpha {fit.alpha:.6g})"
    if fit.l1_ratio is not None:
        return f"Elastic net (alpha {fit.alpha:.6g}, l1_ratio {fit.l1_ratio:.6g})"
    if isinstance(fit.alpha, np.ndarray):
        return f"Ridge (alpha {fit.alpha.min():.6g} to {fit.alpha.max():.6g}, by target)"
    if fit.alpha:
        return f"Ridge (alpha {fit.alpha:.6g})"
    return "Least squares" if fit.instruments is None else "Two-stage least squares"


def _title(fit: FitRecord, whole: bool) -> str:
    targets = _name_or_count(fit.schema.targets, "target", whole)
    columns = _name_or_count(fit.schema.names, "column", whole)
    return f"{kind_of(fit)}: {targets} on {columns}"


def _name_or_count(names: tuple[str, ...], noun: str, whole: bool) -> str:
    if len(names) != 1:
        return counted(len(names), noun)
    return names[0] if whole else shortened(names)[0]


def _quoted(name: str, whole: bool) -> str:
    return f"'{name if whole else shortened([name])[0]}'"


def _rows_line(fit: FitRecord, whole: bool) -> str:
    line = counted(fit.n_rows, "weighted row" if fit.weighted else "row")
    if fit.weights_name:
        line += f" (weights {_quoted(fit.weights_name, whole)})"
    if fit.n_dropped:
        line += f", after dropping {fit.n_dropped:,} with a missing value"
    if fit.effects is not None and fit.effects.n_singletons:
        line += " and " if fit.n_dropped else ", after dropping "
        line += counted(fit.effects.n_singletons, "singleton")
    if fit.effective_rows is not None:
        line += f", which count as {fit.effective_rows:,.1f} after forgetting"
    return line


def _method_lines(fit: FitRecord) -> Iterator[str]:
    estimate = fit.estimate
    line = f"Method {estimate.method} on {fit.device}, {counted(fit.passes, 'read')} of the data"
    if estimate.rank is not None and estimate.rank < estimate.linear.p:
        line += f", rank {estimate.rank:,} for {counted(estimate.linear.p, 'column')}"
    elif estimate.condition is not None:
        line += f", condition number {estimate.condition:.3g}"
    yield line

    epochs = "" if fit.history is None else f" after {counted(len(fit.history), 'epoch')}"
    if fit.converged is not None and not fit.converged:
        yield f"NOT CONVERGED{epochs}"
    elif fit.converged and epochs:
        yield f"Converged{epochs}"

    if fit.cv is not None:
        candidates, folds = fit.cv.mse.shape[:2]
        how = f" on {folds:,} folds" if folds > 1 else ""
        line = f"Validated{how}: held-out MSE {number(fit.cv.mse.mean(axis=1).min(axis=0).mean())}"
        if candidates > 1:
            line += f", the best of {candidates:,} {'alphas' if fit.degree is None else 'degrees'}"
        yield line


def _restriction_lines(fit: FitRecord) -> Iterator[str]:
    estimate = fit.estimate
    if estimate.n_constraints:
        yield f"Under {counted(estimate.n_constraints, 'constraint')}"
    if estimate.at_bound is not None:
        held = [fit.names[j] for j in np.flatnonzero(estimate.at_bound.any(axis=1))]
        yield f"At a bound: {listing(held, 5)}"
        if not np.any(fit.alpha):
            yield "No standard errors: near a bound, the estimates are not normally distributed"


def _stderr_lines(fit: FitRecord, whole: bool) -> Iterator[str]:
    covariance = fit.covariance
    if fit.interpolates:
        yield "No standard errors: there are no more rows than parameters"
    elif fit.estimate.method == "conjugate-gradient" and not np.any(fit.alpha):
        yield "No standard errors: they need the method gram or tsqr"
    if covariance is None or fit.interpolates:
        return
    if covariance.n_clusters is not None:
        uncorrected = " (HC0)" if covariance.kind == "cluster-HC0" else ""
        ways = " and ".join(f"{count:,} clusters{_of(name, whole)}" for name, count in fit.cluster_ways())
        yield f"Standard errors: clustered{uncorrected}, by {ways}{_caution(covariance.n_clusters)}"
        if covariance.repaired:
            yield "Negative eigenvalues of their covariance were set to zero"
    elif covariance.lags is not None:
        yield f"Standard errors: {_over_time(fit, covariance, covariance.lags, whole)}"
    else:
        kinds = {"classical": "classical", "forgetting": "classical, allowing for forgetting"}
        yield f"Standard errors: {kinds.get(covariance.kind, f'robust ({covariance.kind})')}"
    error = fit.estimate.inverse_factor_error
    if error is None:  # Format 1 has none, and its inverse factors were never corrected.
        error = EPS * (fit.estimate.condition or 0.0)
    if RSS_GOAL < error < 1:
        digits = counted(correct_digits(error), "correct digit")
        yield f"Without refinement, they may have only {digits} at this condition number"


def _of(name: str | None, whole: bool) -> str:
    return f" of {_quoted(name, whole)}" if name else ""


def _caution(count: float) -> str:
    """Warn of too few clusters or periods."""
    return "; with so few they are rough" if count < _FEW_CLUSTERS else ""


def _over_time(fit: FitRecord, covariance: Covariance, lags: int, whole: bool) -> str:
    names = fit.key_names or {}
    method = "Driscoll-Kraay" if covariance.kind == "DK" else "Newey-West"
    within = f" within {_quoted(names['unit'], whole)}" if "unit" in names and covariance.kind != "DK" else ""
    periods = f"{covariance.df + 1:,.0f} periods{_of(names.get('time'), whole)}"
    caution = _caution(covariance.df + 1) if covariance.kind == "DK" else ""
    return f"{method}{within}, with {counted(lags, 'lag')} in {periods}{caution}"


def _goodness_line(fit: FitRecord, t: int) -> str:
    r2 = goodness.r2(fit)[t]
    adjusted = goodness.adjusted_r2(fit)[t]
    facts = []
    if not np.isnan(r2):
        # Enough digits to tell a close fit from an exact one.
        digits = int(np.clip(2 - np.log10(1 - r2), 4, 15)) if r2 < 1 else 4
        facts.append(f"{'R' if fit.estimate.has_constant else 'Uncentred R'}-squared {r2:z.{digits}f}")
        if fit.covariance is not None and not np.isnan(adjusted):
            facts.append(f"adjusted {adjusted:z.{digits}f}")
    elif fit.estimate.centred_norm is not None and np.isnan(fit.estimate.centred_norm[t]):
        facts.append("No R-squared (it is not settled whether the columns span a constant)")
    within = np.nan if fit.effects is None else goodness.r2_within(fit)[t]
    if not np.isnan(within):
        facts.append(f"within {within:z.4f}" if facts else f"Within R-squared {within:z.4f}")
    facts.append(f"RMSE {number(goodness.rmse(fit)[t])}")
    return ", ".join(facts)


def _f_test_lines(fit: FitRecord, test: FTest, t: int) -> Iterator[str]:
    covariance = fit.covariance
    if covariance is None:
        return
    if not np.isnan(test.statistic[t]):
        df = f"{test.df:,} and {round(covariance.df, 1):,.15g} degrees of freedom"
        yield f"F = {number(test.statistic[t])} on {df}, {p_phrase(test.pvalue[t])}"
    elif covariance.kind != "classical" and test.df and fit.df_resid > 0 and fit.estimate.residual_norm[t]:
        yield "No F test of all coefficients at once: their covariance is singular"
