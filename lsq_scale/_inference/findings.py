"""Diagnostics in plain words.

With millions of rows every test rejects, and with a dozen none does. So a finding is a concern only where the
effect is both beyond chance and large enough to matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from .._errors import listing
from .._model.results import Diagnostics, Finding
from .._types import Bools, Floats

_LEVEL = 0.01
_LARGE_VIF = 10.0
_LARGE_SPREAD = 0.1  # a classical standard error is then off by up to about 7%
_LARGE_AUTOCORRELATION = 0.1  # and here by up to 10%
_LARGE_NON_NORMALITY = 0.5  # a skewness of 0.5, or a kurtosis of 4
_LARGE_CURVATURE = 0.01
_MANY_ROWS = 30  # for each parameter, past which the coefficients are close to normal in any case


def p_text(pvalue: float) -> str:
    return "<1e-300" if pvalue < 1e-300 else f"{pvalue:.4f}" if pvalue >= 1e-3 else f"{pvalue:.1e}"


def p_phrase(pvalue: float) -> str:
    text = p_text(pvalue)
    return f"p < {text[1:]}" if text[0] == "<" else f"p = {text}"


def findings(
    found: Diagnostics, names: Sequence[str] | None, exact: Bools, n: int, cov_type: str
) -> tuple[Finding, ...]:
    """``names`` is None for a polynomial, whose powers are collinear by design."""
    each = [_collinearity(found.vif, names)] if names else []
    for t, is_exact in enumerate(exact):
        if is_exact:
            each.append(
                Finding(t, "Residuals", "not tested", "The fit is exact: there is nothing to check.", False)
            )
        else:
            target = _Target(found, t, n, cov_type)
            each += [target.linearity(), target.equal_variance(), target.independence(), target.normality()]
    return tuple(each)


def _collinearity(vif: Floats, names: Sequence[str]) -> Finding:
    order = np.argsort(-vif, kind="stable")
    top, large = vif[order[0]], [names[j] for j in order if vif[j] >= _LARGE_VIF]
    meaning = "No column is close to a combination of the others."
    if large:
        harm = (
            "leaves them undetermined" if top == np.inf else f"widens their errors up to {top**0.5:.3g} times"
        )
        meaning = (
            f"Other columns nearly repeat {listing(large, 5)}, which {harm}. Predictions do not suffer. "
            "To read these coefficients one by one, leave out or combine columns, or use ridge."
        )
    return Finding(
        None, "Collinearity", f"largest VIF {top:.3g}, for {names[order[0]]!r}", meaning, bool(large)
    )


@dataclass(frozen=True)
class _Target:
    """The checks of one target's residuals."""

    found: Diagnostics
    t: int
    n: int
    cov_type: str

    def linearity(self) -> Finding:
        test = self.found.reset
        effect, statistic = self._at(test.effect), self._at(test.statistic)
        return self._judge(
            "Linearity",
            f"a curve would remove {effect:.2%} of the squared error; RESET F = {statistic:.4g}",
            self._at(test.pvalue),
            effect / _LARGE_CURVATURE,
            "No sign of a curve that the model misses.",
            "The model misses a curve. Try powers, logarithms or interactions of the columns, "
            "or transform y.",
        )

    def equal_variance(self) -> Finding:
        test = self.found.breusch_pagan
        effect, statistic = self._at(test.effect), self._at(test.statistic)
        remedy = "The standard errors shown allow for that; prediction intervals do not."
        if self.cov_type == "classical":
            advice = 'use cov="HC1" ("HC3" with few rows), or weights'
            remedy = f"Classical standard errors are unreliable: {advice}."
        return self._judge(
            "Equal variance",
            f"the variance moves by {effect:.0%} with the columns; Breusch-Pagan = {statistic:.4g}",
            self._at(test.pvalue),
            effect / _LARGE_SPREAD,
            "No sign that the spread of the errors depends on the columns.",
            f"The errors are larger for some rows than for others. {remedy}",
        )

    def independence(self) -> Finding:
        statistic = self._at(self.found.durbin_watson)
        autocorrelation = 1 - statistic / 2
        remedy = "If rows go by time or group, pass that period or group as cluster=, or model it."
        if self.cov_type.startswith("cluster"):
            remedy = "The standard errors allow for that as far as such rows share a cluster."
        return self._judge(
            "Independence",
            f"successive errors correlate by {autocorrelation:z.3f}; Durbin-Watson = {statistic:.4g}",
            2 * scipy.special.ndtr(-abs(autocorrelation) * np.sqrt(self.n)),
            abs(autocorrelation) / _LARGE_AUTOCORRELATION,
            "No sign that an error depends on the one before it.",
            f"Neighbouring rows have {'similar' if autocorrelation > 0 else 'opposite'} errors. {remedy}",
        )

    def normality(self) -> Finding:
        test = self.found.jarque_bera
        skewness, kurtosis = self._at(self.found.skewness), self._at(self.found.kurtosis)
        statistic = self._at(test.statistic)
        shapes = ["skewed"] if abs(skewness) >= _LARGE_NON_NORMALITY / 2 else []
        if abs(kurtosis - 3) >= _LARGE_NON_NORMALITY:
            shapes.append("heavy-tailed" if kurtosis > 3 else "light-tailed")
        harmed = "Prediction intervals and p-values are rough"
        if self.n >= _MANY_ROWS * (len(self.found.vif) + 1):
            harmed = "With so many rows the coefficients' tests hold, but prediction intervals are rough"
        return self._judge(
            "Normality",
            f"skewness {skewness:z.2f}, kurtosis {kurtosis:.2f}; Jarque-Bera = {statistic:.4g}",
            self._at(test.pvalue),
            self._at(test.effect) / _LARGE_NON_NORMALITY,
            "The errors look normal.",
            f"The errors are {' and '.join(shapes)}. {harmed}. Look for outliers in plot.qq, or transform y.",
        )

    def _at(self, value: Floats) -> float:
        return float(np.atleast_1d(value)[self.t])

    def _judge(
        self, check: str, figures: str, pvalue: float, size: float, fine: str, trouble: str
    ) -> Finding:
        """``size`` is the effect over the least that matters."""
        if np.isnan(pvalue):
            meaning = "This test needs more rows, or more distinct fitted values."
            return Finding(self.t, check, "not tested", meaning, False)
        if pvalue < _LEVEL:
            meaning = trouble if size >= 1 else "Detectable with so many rows, but too small to matter."
        else:
            meaning = "This could be chance: the rows are too few to tell." if size >= 1 else fine
        figures += f", {p_phrase(pvalue)}"
        return Finding(self.t, check, figures, meaning, bool(pvalue < _LEVEL and size >= 1))
