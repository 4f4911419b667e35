"""A well-conditioned basis for polynomials in one column, and its exact conversion to plain powers."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends import Block, backend_of
from .._double import two_sum
from .._sources.dataset import Dataset
from .._types import EPS, Floats
from .line import Line

Rationals = NDArray[np.object_]

_rational: Any = np.frompyfunc(Fraction, 1, 1)


@dataclass(frozen=True)
class Basis:
    """Chebyshev polynomials of t = (x - centre)·scale, which runs from -1 to 1 over the data.

    The columns are T₁(t), …, T_d(t) beside an intercept, and x·scale·T₀(t), …, x·scale·T_{d-1}(t) without
    one. Either way the first m columns span the model of degree m.
    """

    centre: tuple[float, float]
    """A sum of two floats, since one cannot lie among 64-bit integers that are close together."""
    scale: float
    degree: int
    intercept: bool

    @staticmethod
    def of(data: Dataset, degree: int) -> Basis:
        """Read the data once, for the range of x."""
        least, most = data.reduce(_range_of, _merge_ranges, "Finding the range of x")
        middle, half = (least + most) / 2, (most - least) / 2 or abs(most) or Fraction(1)
        if max(-least, most) > 1e290 or half < 1e-290:
            raise ValueError(
                f"x runs from {float(least):g} to {float(most):g}, and a polynomial needs a range between "
                "1e-290 and 1e290. Measure x in another unit."
            )
        centre = float(middle), float(middle - Fraction(float(middle)))
        return Basis(centre, float(1 / half), degree, data.intercept)

    def names(self, x: str) -> tuple[str, ...]:
        return tuple(x if k == 1 else f"{x}^{k}" for k in range(1, self.degree + 1))

    def expand(self, block: Block, exactly: bool = False) -> Block:
        """Replace x by the columns. Column k is off by about k·eps, unless ``exactly`` adds `Block.low`."""
        backend = backend_of(block.X)
        xp, x = backend.xp, backend.floats(block.X)[:, 0]
        origin = 0.0 if block.origin is None else float(block.origin[0])

        def scaled(hi: float, lo: float) -> Any:
            at = two_sum(hi, -origin) + lo
            return (two_sum(x, -at.hi) - at.lo if exactly else x - at.hi - at.lo) * self.scale

        t = scaled(*self.centre)
        twice, before = t + t, t * 0.0 + 1.0 if self.intercept else scaled(0.0, 0.0)
        terms = [before, t if self.intercept else before * t]
        while len(terms) < self.degree + self.intercept:
            terms.append(twice * terms[-1] - terms[-2])
        terms = terms[self.intercept : self.intercept + self.degree]

        def matrix(columns: list[Any]) -> Any:
            return xp.stack(columns).T if columns else x[:, None][:, :0]

        return replace(
            block,
            X=matrix([term.hi for term in terms] if exactly else terms),
            low=matrix([term.lo for term in terms]) if exactly else None,
            origin=None if block.origin is None else np.r_[np.zeros(self.degree), block.origin[1:]],
            resolution=np.full(self.degree, EPS),
        )

    def to_powers(self) -> Floats:
        """Return the matrix that takes an intercept and coefficients in this basis to those of 1, x, x², …"""
        matrix = _rounded(_powers(self, 0.0, 1.0))
        return np.where(np.isinf(matrix), np.nan, matrix)

    def parameters(self, line: Line, at: float = 0.0, unit: float = 1.0) -> Floats:
        """Return a line's coefficients in powers of (x - at) / unit, of shape (1 + degree, k).

        The conversion cancels without bound for x far from zero, so it is done in rational numbers.
        """
        coef, shift = _rational(line.coef.hi) + _rational(line.coef.lo), _rational(line.shift)
        coef[0] += shift[line.p :] - shift[: line.p] @ coef[1:]
        return _rounded(_powers(self, at, unit) @ coef)

    def polynomials(self, line: Line) -> list[np.polynomial.Polynomial]:
        """Return each target's polynomial. NumPy maps a domain of width 2ⁿ to its window without rounding."""
        unit = max(2.0 ** math.ceil(-math.log2(self.scale)), 4 * math.ulp(self.centre[0]))
        grid = max(unit / 1024, 4 * math.ulp(self.centre[0]))
        at = round(self.centre[0] / grid) * grid
        columns = self.parameters(line, at, unit).T
        return [np.polynomial.Polynomial(coef, domain=[at - unit, at + unit]) for coef in columns]


@functools.lru_cache(maxsize=4)
def _powers(basis: Basis, at: float, unit: float) -> Rationals:
    """Return M, whose columns hold the constant 1 and the basis in powers of (x - at) / unit."""
    scale, start = Fraction(basis.scale), Fraction(at)
    offset, slope = (start - sum(map(Fraction, basis.centre))) * scale, Fraction(unit) * scale
    one = np.array([1] + [0] * basis.degree, dtype=object)

    def times(term: Rationals, constant: Fraction) -> Rationals:
        return np.asarray(term * constant + np.r_[0, term[:-1]] * slope)

    terms = [one if basis.intercept else times(one, start * scale)]
    terms.append(times(terms[0], offset))
    while len(terms) <= basis.degree:
        terms.append(2 * times(terms[-1], offset) - terms[-2])
    return np.column_stack((terms if basis.intercept else [one, *terms])[: 1 + basis.degree])


def _range_of(block: Block) -> tuple[Fraction, Fraction]:
    found = backend_of(block.X).survey(block)
    origin = Fraction(0 if block.origin is None else block.origin[0])
    return origin + Fraction(found.least[0]), origin + Fraction(found.most[0])


def _merge_ranges(a: tuple[Fraction, Fraction], b: tuple[Fraction, Fraction]) -> tuple[Fraction, Fraction]:
    return min(a[0], b[0]), max(a[1], b[1])


def _rounded(values: Rationals) -> Floats:
    def nearest(value: Fraction) -> float:
        try:
            return float(value)
        except OverflowError:
            return math.inf if value > 0 else -math.inf

    return np.array([nearest(value) for value in values.ravel().tolist()]).reshape(values.shape)
