"""The tails of the t and F distributions, and the quantiles of t.

Printing a fit needs a few dozen of these values, and importing `scipy.special` takes longer than fitting a
file of 50,000 rows. So a few values are computed here, to 12 digits, and SciPy serves for many. The arguments
alone decide which.

For r = d₁F/d₂, the upper tail of F(d₁, d₂) is the regularised incomplete beta function I_x(a, b), with
x = 1/(1 + r), a = d₂/2 and b = d₁/2. The square of t has F(1, d₂).
"""

import functools
import itertools
import math

import numpy as np

from .._types import EPS, Floats

_MAX_VALUES = 256  # each takes some tens of microseconds
_MAX_NUMERATOR_DF = 64  # the logarithms in the prefactor, and their rounding errors, grow with it
_MAX_DF = 2.0**53


def f_tail(statistic: Floats, df_numerator: int, df: float) -> Floats:
    """Return P(F > statistic)."""
    if statistic.size > _MAX_VALUES or df_numerator > _MAX_NUMERATOR_DF or not 1 <= df <= _MAX_DF:
        from scipy.special import fdtrc

        return np.asarray(fdtrc(df_numerator, df, statistic))
    tails = [_f_tail(value, df_numerator, df) for value in statistic.ravel().tolist()]
    return np.reshape(tails, statistic.shape)


def chi2_tail(statistic: Floats, df: int) -> Floats:
    """Return P(χ² > statistic)."""
    from scipy.special import chdtrc

    return np.asarray(chdtrc(df, statistic))


def t_tails(t: Floats, df: float) -> Floats:
    """Return P(|T| > |t|)."""
    with np.errstate(over="ignore"):
        return f_tail(t * t, 1, df)


@functools.lru_cache(maxsize=16)
def t_critical(tails: float, df: float) -> float:
    """Return the t with P(|T| > t) = tails."""
    if not 1 <= df <= _MAX_DF:
        from scipy.special import stdtrit

        return float(-stdtrit(df, tails / 2))
    t = 2.0
    while _f_tail(t * t, 1, df) > tails:
        t *= 2
    # log P is concave in log t, so Newton's steps from above fall to the root and never pass it.
    # Its slope is -2·prefactor/P.
    while True:
        P = _f_tail(t * t, 1, df)
        step = math.log(P / tails) * P / (2 * _prefactor(df / 2, 0.5, t * t / df))
        t *= math.exp(step)
        if step > -1e-9:  # the error that is left is about its square
            return t


def _f_tail(statistic: float, df_numerator: int, df: float) -> float:
    r = statistic * (df_numerator / float(df))
    if math.isnan(r):
        return math.nan
    if r < 1e-300:
        return 1.0
    if r == math.inf:
        return 0.0
    a = float(df) / 2
    b = df_numerator / 2
    x = 1 / (1 + r)
    y = r / (1 + r)  # 1 - x, which a subtraction would leave no digits for a large df
    # The fraction converges quickly below the mean of x. Above it, I_x(a, b) = 1 - I_y(b, a).
    if y > (b + 1) / (a + b + 2):
        return _prefactor(a, b, r) / _continued_fraction(a, b, x, y)
    return 1 - _prefactor(a, b, r) / _continued_fraction(b, a, y, x)


def _prefactor(a: float, b: float, r: float) -> float:
    """Return xᵃ·yᵇ/B(a, b), for x = 1/(1 + r) and y = 1 - x."""
    log_x = -math.log1p(r)
    log_y = -math.log1p(1 / r)
    return math.exp(a * log_x + b * log_y + _log_gamma_ratio(a, b) - math.lgamma(b))


def _log_gamma_ratio(a: float, b: float) -> float:
    """Return log(Γ(a + b)/Γ(a)). For a large a the two logarithms would cancel, so Stirling's series does."""
    if a < 30:
        return math.lgamma(a + b) - math.lgamma(a)
    return (a - 0.5) * math.log1p(b / a) + b * (math.log(a + b) - 1) + _stirling(a + b) - _stirling(a)


def _stirling(z: float) -> float:
    """Return log Γ(z) - (z - ½)·log z + z - ½·log 2π. From z = 30, the next term is below 5e-17."""
    square = z * z
    return (1 / 12 - (1 / 360 - (1 / 1260 - 1 / (1680 * square)) / square) / square) / z


def _continued_fraction(a: float, b: float, x: float, y: float) -> float:
    """Return xᵃ·yᵇ/(B(a, b)·I_x(a, b)) as β₀ + α₁/(β₁ + α₂/(β₂ + …)), by Lentz's method.

    This is the even part of the usual fraction. In it x meets 1 only through a·y - b·x, which keeps its
    digits however close x is to 1.
    """
    gap = a * y - b * x + 1
    value = a * gap / (a + 1)
    numerators = value  # the ratio of the last two numerators of the convergents
    denominators = 0.0  # and the inverse ratio of their denominators
    for m in itertools.count(1):
        shared = m * (b - m) * x / (a + 2 * m - 1)
        alpha = shared * (a + m - 1) * (a + b + m - 1) * x / (a + 2 * m - 1)
        beta = m + shared + (a + m) * (gap + m * (1 + y)) / (a + 2 * m + 1)
        numerators = beta + alpha / numerators
        denominators = 1 / (beta + alpha * denominators)
        change = numerators * denominators
        value *= change
        if not abs(change - 1) > 4 * EPS:
            break
    return value
