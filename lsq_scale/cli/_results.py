"""A Fit or a Summary, as text or as JSON."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from .. import Fit, Summary
from .._api.printing import columns_of
from .._report.typeset import number
from ._wording import in_flags

_STATISTICS = (
    *("n_rows", "n_dropped", "r2", "adj_r2", "rss", "mse", "df_resid", "aic", "bic", "fvalue", "f_pvalue"),
    *("rank", "condition_number", "cov_type", "n_clusters", "method", "device", "passes"),
    *("alpha", "l1_ratio", "degree", "converged", "history"),
)


def render(value: Fit | Summary, as_json: bool) -> str:
    if isinstance(value, Summary):
        return _json(_summary_facts(value)) if as_json else _summary_text(value)
    if (found := value.diagnostics) is not None:
        advice = tuple(replace(each, meaning=in_flags(each.meaning)) for each in found.findings)
        value = replace(value, diagnostics=replace(found, findings=advice))
    return _json(_fit_facts(value)) if as_json else value.text(max_terms=None)


def _fit_facts(fit: Fit) -> dict[str, Any]:
    names, columns = columns_of(fit, 0.95)
    terms = (
        {key: fit._shaped(columns[key][j]) for key in ("coef", "stderr", "pvalue")} for j in range(len(names))
    )
    diagnostics = None
    if fit.diagnostics is not None:
        diagnostics = asdict(fit.diagnostics) | {"vif": _by_name(fit.names, fit.diagnostics.vif)}
    return {
        "kind": "fit",
        "target": _target(fit),
        **{name: getattr(fit, name) for name in _STATISTICS},
        "terms": _by_name(names, terms),
        "cv": None if fit.cv is None else asdict(fit.cv),
        "diagnostics": diagnostics,
    }


def _summary_facts(summary: Summary) -> dict[str, Any]:
    facts = ("n_rows", "n_dropped", "weight_sum", "method", "device", "passes", "names")
    return {
        "kind": "summary",
        "target": _target(summary),
        **{name: getattr(summary, name) for name in facts},
        "mean": _means(summary),
    }


def _summary_text(summary: Summary) -> str:
    means = _means(summary)
    width = max(map(len, means))
    rows = [f"{name:{width}}  {number(mean):>12}" for name, mean in means.items()]
    counts = f"Rows dropped: {summary.n_dropped:,}; sum of weights: {summary.weight_sum:,.15g}"
    return "\n".join([repr(summary).strip("<>"), counts, "", f"{'mean':>{width + 14}}", *rows])


def _means(summary: Summary) -> dict[str, Any]:
    return _by_name([*summary.names, *summary._schema.targets], summary.mean)


def _target(value: Fit | Summary) -> str | tuple[str, ...]:
    return value._schema.targets[0] if value._schema.vector else value._schema.targets


def _by_name(names: list[str], values: Iterable[Any]) -> dict[str, Any]:
    """Map names to values. A name that is taken, as by a column called Intercept, gains an underscore."""
    named: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        while name in named:
            name += "_"
        named[name] = value
    return named


def _json(facts: dict[str, Any]) -> str:
    return json.dumps(_plain(facts), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """Convert to what strict JSON holds, which is no NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
