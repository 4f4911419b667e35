"""A fit as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._types import Floats

if TYPE_CHECKING:
    import pandas as pd

    from .fit import Fit


def _columns(fit: Fit, level: float) -> tuple[list[str], dict[str, Floats]]:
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

    terms, columns = _columns(fit, level)
    index = pd.Index(terms, name="term")
    if not fit._schema.vector:
        index = pd.MultiIndex.from_product([fit._schema.targets, terms], names=["target", "term"])
    return pd.DataFrame({key: values.T.ravel() for key, values in columns.items()}, index=index)


def text(fit: Fit) -> str:
    terms, columns = _columns(fit, 0.95)
    width = max(map(len, terms))
    lines = []
    for t, target in enumerate(fit._schema.targets):
        lines.append(f"{target}: {fit.n_rows:,} rows, R² {np.atleast_1d(fit.r2)[t]:.6g}")
        lines.append(" " * width + "".join(f"{key:>13}" for key in columns))
        for j, term in enumerate(terms):
            lines.append(term.ljust(width) + "".join(f"{values[j, t]:13.6g}" for values in columns.values()))
    return "\n".join(lines)
