"""Several fits side by side, as cells of text."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .._inference import goodness
from .._inference.parameters import coefficient_table
from .._model.records import FitRecord
from .._types import Floats
from .fit import kind_of
from .typeset import Section, counted, number, printable

_CONSTANT = ("Intercept", -1)
_STARS = (0.05, 0.01, 0.001)
"""A coefficient gets a star for each of these that its p-value is below."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    header: list[str]
    labels: list[str]
    """Of the terms, and then of the facts about each model."""
    cells: list[list[str]]
    """By row."""

    def section(self) -> Section:
        rows = ([label, *cells] for label, cells in zip(self.labels, self.cells, strict=True))
        return Section(table=[["", *self.header], *rows], after=["Standard errors are in parentheses."])


def comparison(fits: Mapping[str, FitRecord], digits: int = 4, stars: bool = False) -> Comparison:
    """Lay out a column for each target of each fit. Terms match by name, in the order in which they come."""
    header = []
    terms = []
    facts = []
    for name, fit in fits.items():
        targets = fit.schema.targets
        header += [name] if len(targets) == 1 else [f"{name}: {target}" for target in targets]
        terms += _terms(fit, digits, stars)
        facts += [_facts(fit, t, digits) for t in range(len(targets))]
    keys = sorted(dict.fromkeys(key for column in terms for key in column), key=lambda key: key != _CONSTANT)
    rows = [(key[0], [column.get(key, "") for column in terms]) for key in keys]
    for label in facts[0]:
        cells = [column[label] for column in facts]
        if any(cells):
            rows.append((label, cells))
    return Comparison(
        header=list(map(printable, header)),
        labels=[printable(label) for label, _ in rows],
        cells=[list(map(printable, cells)) for _, cells in rows],
    )


def _terms(fit: FitRecord, digits: int, stars: bool) -> list[dict[tuple[str, int], str]]:
    """Return each target's cells, by the name of the term and by how many earlier terms have that name."""
    table = coefficient_table(fit)
    seen: Counter[str] = Counter()
    keys = [_CONSTANT] if fit.estimate.intercept else []
    for name in fit.names:
        keys.append((name, seen[name]))
        seen[name] += 1

    def cell(coef: float, stderr: float, pvalue: float) -> str:
        if fit.covariance is None:
            return number(coef, digits)
        marks = "*" * sum(pvalue < level for level in _STARS) if stars else ""
        return f"{number(coef, digits)}{marks} ({'-' if np.isnan(stderr) else number(stderr, digits)})"

    by_target = zip(table.coef.T, table.stderr.T, table.pvalue.T, strict=True)
    return [dict(zip(keys, map(cell, *columns), strict=True)) for columns in by_target]


def _facts(fit: FitRecord, t: int, digits: int) -> dict[str, str]:
    """Return the rows under the terms. A cell that does not apply is empty."""

    def share(measure: Callable[[FitRecord], Floats]) -> str:
        value = measure(fit)[t]
        return "" if np.isnan(value) else f"{value:z.{digits}f}"

    tests = fit.instruments
    return {
        "Target": fit.schema.targets[t],
        "Model": kind_of(fit),
        "Fixed effects": ", ".join(key.name for key in fit.effects.keys) if fit.effects else "",
        "Weights": (fit.weights_name or "yes") if fit.weighted else "",
        "Standard errors": _covariance(fit),
        "Rows": f"{fit.n_rows:,}",
        "R-squared": share(goodness.r2) if fit.estimate.has_constant else "",
        "Uncentred R-squared": "" if fit.estimate.has_constant else share(goodness.r2),
        "Within R-squared": share(goodness.r2_within) if fit.effects else "",
        "First-stage F": ", ".join(number(each, digits) for each in tests.first_stage) if tests else "",
    }


def _covariance(fit: FitRecord) -> str:
    covariance = fit.covariance
    if covariance is None:
        return ""
    if covariance.lags is not None:
        return f"{covariance.kind}, {counted(covariance.lags, 'lag')}"
    if covariance.n_clusters is None:
        return covariance.kind
    ways = " and ".join(name or f"{count:,} clusters" for name, count in fit.cluster_ways())
    return f"by {ways}" + (" (HC0)" if covariance.kind == "cluster-HC0" else "")
