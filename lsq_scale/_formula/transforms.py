"""The functions that learn some numbers from all the rows: center, scale, poly and bs.

Each is its arguments in the formula, and computes its columns from a `State`. `learning.py` finds that.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from .._sources.tables.batch import Numbers
from .._types import EPS, Floats

MAX_DEGREE = 20
MAX_SPLINES = 1_000
EXTRAPOLATIONS = ("raise", "clip", "na", "zero", "extend")

State: TypeAlias = tuple[float, ...]


def less(x: Numbers, high: float, low: float = 0.0) -> Floats:
    """Subtract a centre near the values, without adding their origin in, which would round."""
    return np.asarray(x.array + (x.origin - high) - low)


@dataclass(frozen=True, kw_only=True)
class Scale:
    """(x - centre) / spread. Its state is the centre, in two parts, and the spread."""

    center: bool | float = True
    scale: bool | float = True
    ddof: float = 1

    labels = None

    def __post_init__(self) -> None:
        if self.scale is not False and not self.scale > 0:
            raise ValueError("needs a scale above 0.")

    def accepts(self, state: State) -> bool:
        return len(state) == 3 and state[2] > 0

    def columns(self, x: Numbers, state: State) -> list[Floats]:
        high, low, spread = state
        return [less(x, high, low) / spread]


@dataclass(frozen=True, kw_only=True)
class Poly:
    """The polynomials that are orthonormal on the rows of the fit, as in R; or the ``raw`` powers.

    For u = (x - mean) / spread, they are q(k) / √n, with q(0) = 1, q(1) = u, b(1) = 1 and
    b(k + 1)·q(k + 1) = (u - a(k))·q(k) - b(k)·q(k - 1).
    The state is the mean in two parts, the spread, n, and then a(1), b(2), a(2), b(3), …
    """

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.degree <= MAX_DEGREE:
            raise ValueError(f"needs a degree from 1 to {MAX_DEGREE}. For a higher one, use polyfit.")

    @property
    def labels(self) -> range:
        return range(self.degree) if self.raw else range(1, 1 + self.degree)  # as formulaic counts

    def accepts(self, state: State) -> bool:
        if self.raw:
            return not state
        return len(state) == 2 + 2 * self.degree and min(state[2], *state[3::2]) > 0

    def columns(self, x: Numbers, state: State) -> list[Floats]:
        if self.raw:
            return [x.true_values**k for k in range(1, 1 + self.degree)]
        return [q / math.sqrt(state[3]) for q in recurrence(x, state)]


def recurrence(x: Numbers, state: State) -> list[Floats]:
    """Return q(1), q(2), … as far as a `Poly`'s state goes."""
    u = less(x, state[0], state[1]) / state[2]
    q = [np.ones(()), u]
    for a, (b, following) in zip(state[4::2], pairwise((1.0, *state[5::2])), strict=True):
        q.append(((u - a) * q[-1] - b * q[-2]) / following)
    return q[1:]


@dataclass(frozen=True, kw_only=True)
class Spline:
    """B-splines. The state is the lower bound, the inner knots and the upper bound."""

    df: int | None = None
    knots: tuple[float, ...] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def __post_init__(self) -> None:
        if self.df is not None and self.knots is not None:
            raise ValueError("gives both df and knots. Give one.")
        if not 0 <= self.degree <= MAX_DEGREE:
            raise ValueError(f"needs a degree from 0 to {MAX_DEGREE}.")
        least = max(self.degree + self.include_intercept, 1)
        if not least <= self.inner_knots + self.degree + self.include_intercept <= MAX_SPLINES:
            raise ValueError(
                f"needs a df from {least} to {MAX_SPLINES:,}, or knots that give as many columns."
            )
        if self.extrapolation not in EXTRAPOLATIONS:
            raise ValueError(f"needs as its extrapolation one of {', '.join(map(repr, EXTRAPOLATIONS))}.")

    @property
    def inner_knots(self) -> int:
        return len(self.knots or ()) if self.df is None else self.df - self.degree - self.include_intercept

    @property
    def labels(self) -> range:
        return range(not self.include_intercept, self.inner_knots + self.degree + 1)

    def accepts(self, state: State) -> bool:
        if len(state) != 2 + self.inner_knots or list(state) != sorted(state):
            return False
        return state[0] < state[1] and state[-2] < state[-1] and math.isfinite(state[-1] - state[0])

    def columns(self, x: Numbers, state: State) -> list[Floats]:
        from scipy.interpolate import BSpline

        knots = np.pad(np.subtract(state, state[0]), self.degree, mode="edge")
        values = less(x, state[0])
        # The bounds were rounded to float64, and values with an origin are finer than that.
        slack = 4 * EPS * max(abs(state[0]), abs(state[-1])) if x.origin else 0.0
        outside = (values < -slack) | (values > knots[-1] + slack)
        if self.extrapolation == "raise" and outside.any():
            raise ValueError(
                f"meets the value {x.true_values[outside.argmax()]:.10g}, outside its bounds {state[0]:.10g} "
                f"and {state[-1]:.10g}. Fit with a wider lower_bound and upper_bound, or with "
                "extrapolation='clip', 'extend' or 'na'."
            )
        if self.extrapolation == "clip":
            values = np.clip(values, 0.0, knots[-1])
        chosen = np.eye(self.labels.stop)[:, self.labels.start :]
        basis = BSpline.construct_fast(knots, np.ascontiguousarray(chosen), self.degree)(values)
        if self.extrapolation in ("na", "zero"):
            basis[outside] = np.nan if self.extrapolation == "na" else 0.0
        return list(basis.T)


Transform: TypeAlias = Scale | Poly | Spline
"""``labels`` numbers the columns of a basis. ``accepts`` checks a state, such as one from a file."""

_FLAG = "True or False"
_COUNT = "a whole number"
_NUMBER = "a number"
_FLAG_OR_NUMBER = "True, False or a number"
NUMBERS = "a list of numbers"
_TEXT = "text in quotes"

ARGUMENTS: dict[str, dict[str, str]] = {
    "center": {},
    "scale": {"center": _FLAG_OR_NUMBER, "scale": _FLAG_OR_NUMBER, "ddof": _NUMBER},
    "poly": {"degree": _COUNT, "raw": _FLAG},
    "bs": {
        "df": _COUNT,
        "knots": NUMBERS,
        "degree": _COUNT,
        "include_intercept": _FLAG,
        "lower_bound": _NUMBER,
        "upper_bound": _NUMBER,
        "extrapolation": _TEXT,
    },
}
"""Of each function, after its first."""

_TYPES: dict[str, tuple[type, ...]] = {
    _FLAG: (bool,),
    _COUNT: (int,),
    _NUMBER: (int, float),
    _FLAG_OR_NUMBER: (bool, int, float),
    _TEXT: (str,),
}


def transform_of(function: str, arguments: dict[str, object]) -> Transform:
    """Check the arguments. The text of an error continues a sentence about the call."""
    for name, value in arguments.items():
        wanted = ARGUMENTS[function][name]
        if wanted == NUMBERS:
            fits = isinstance(value, tuple) and all(type(each) in _TYPES[_NUMBER] for each in value)
        else:
            fits = type(value) in _TYPES[wanted]
        if not fits:
            raise ValueError(f"needs {wanted} for {name}.")
    if function == "center":
        return Scale(scale=False)
    kinds: dict[str, Callable[..., Transform]] = {"scale": Scale, "poly": Poly, "bs": Spline}
    return kinds[function](**arguments)
