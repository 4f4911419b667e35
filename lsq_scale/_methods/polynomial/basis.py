"""A well-conditioned basis for polynomials in one column, and its exact conversion to plain powers."""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._backends import Block, backend_of
from ..._backends.exact_columns import EXACT, head_and_tail
from ..._errors import AccuracyWarning, warn
from ..._model.basis import OfPowers, power_names
from ..._model.linear import LinearModel
from ..._numerics.double import Double, two_sum
from ..._numerics.tolerances import rank_noise
from ..._reductions.low_parts import LowParts
from ..._solvers.accuracy import GOAL
from ..._sources.dataset import Dataset
from ..._sources.origins import moved_exact
from ..._types import EPS, Array, Floats
from .leja import Points, leja_points

Rationals = NDArray[np.object_]
Decimals = NDArray[np.object_]

LARGEST_X = 1e250
_SPARE_DIGITS = 25
_MAGNIFIED = 2**12  # nodes so much closer to each other than to the origin turn eps of x into 1e-12

_rational: Callable[[Floats], Rationals] = np.frompyfunc(Fraction, 1, 1)
_decimal: Callable[[Rationals], Decimals] = np.frompyfunc(
    lambda q: Decimal(q.numerator) / q.denominator, 1, 1
)


@dataclass(frozen=True)
class Basis:
    """Newton's polynomials on Leja points of the data: column k is column k - 1 times (x - node)·scale.

    Each column is about 1 at the next node and no larger elsewhere, and the later ones are 0 there. So they
    are well conditioned however x is spread, with outliers, clusters or a long tail, and as plain products
    they keep their digits. The first m columns span the model of degree m.
    """

    nodes: tuple[tuple[float, float], ...]
    """More than ``degree`` of them, each a sum of two floats. Without an intercept the first is 0."""
    scales: tuple[float, ...]
    """One fewer: powers of two, and 0 for the degrees that the values of x do not determine."""
    degree: int
    intercept: bool

    @staticmethod
    def of(data: Dataset, degree: int) -> Basis:
        """Read the data once, for the nodes."""
        return Basis.on(leja_points(data, degree + data.intercept), degree, data.intercept)

    @staticmethod
    def on(points: Points, degree: int, intercept: bool) -> Basis:
        zero = [] if intercept else [0.0]
        x = Double(np.r_[zero, points.x.hi], np.r_[zero, points.x.lo])
        if np.abs(x.hi).max() > LARGEST_X or (len(x.hi) > 1 and np.abs(x.hi).max() < 1e-230):
            raise ValueError(
                f"x reaches {np.abs(x.hi).max():g} in size, and a polynomial needs a size between 1e-230 and "
                "1e250. Measure x in another unit."
            )
        distances = np.abs((x[:, None] - x[None]).hi)
        # Values that differ by no more than the noise of the rank rule are the same.
        span = distances[len(zero) :, len(zero) :].max(initial=0.0)
        noise = rank_noise(np.abs(x.hi), span, rounded=not points.whole)
        # Unscaled, column k is about 2**exponents[k] at node k, where it is largest.
        exponents = [0]
        for k in range(1, len(x.hi)):
            if not distances[k, :k].min() > noise[k]:
                break
            exponents.append(round(np.log2(distances[k, :k]).sum()))
        scales = np.pad(np.ldexp(1.0, -np.diff(exponents)), (0, degree + 1 - len(exponents)))
        x = x[np.minimum(np.arange(degree + 1), len(x.hi) - 1)]
        nodes = tuple(zip(x.hi.tolist(), x.lo.tolist(), strict=True))
        return Basis(nodes=nodes, scales=tuple(scales.tolist()), degree=degree, intercept=intercept)

    def names(self, x: str) -> tuple[str, ...]:
        return power_names(x, self.degree)

    @functools.cached_property
    def _closest_nodes(self) -> float:
        """The least distance between two nodes that differ."""
        nodes = Double(*np.transpose(sorted(set(self.nodes))))
        return float((nodes[1:] - nodes[:-1]).hi.min(initial=np.inf))

    def expand(self, block: Block, exactly: bool = False) -> Block:
        """Replace x by the columns. Column k is off by about k·eps, unless ``exactly`` adds `Block.low`."""
        backend = backend_of(block)
        x = backend.as_float64(block.X)[:, 0]
        origin = 0.0 if block.origin is None else float(block.origin[0])
        high, low = np.transpose(self.nodes)[:, : self.degree]
        scales = np.array(self.scales[: self.degree])
        nodes = two_sum(high, -origin) + low
        columns = backend.newton_columns(x, nodes, scales, exactly)
        is_magnified = self._closest_nodes * _MAGNIFIED < np.abs(nodes.hi).max(initial=0.0)
        rounded_away = LowParts.of(block.with_targets()) if exactly or is_magnified else None
        if rounded_away is not None:
            _restore(columns, x, backend.as_float64(rounded_away.values)[:, 0], nodes, scales)
        return replace(
            block,
            X=columns[0, ...].T,
            low=columns[1, ...].T if exactly else None,
            origin=None if block.origin is None else np.r_[np.zeros(self.degree), block.origin[1:]],
            resolution=np.full(self.degree, EPS),
            exact=moved_exact(block, 1 + np.arange(block.k), first=self.degree),
        )

    def to_powers(self) -> Floats:
        """Return the matrix that takes an intercept and coefficients in this basis to those of 1, x, x², …"""
        matrix = _powers(self, 0.0, 1.0).rounded()
        return np.where(np.isinf(matrix), np.nan, matrix)

    def parameters(self, linear: LinearModel, at: float = 0.0, unit: float = 1.0) -> Floats:
        """Return a model's coefficients in powers of (x - at) / unit, of shape (1 + degree, k).

        The conversion cancels without bound for x far from zero, so it is done in rational numbers.
        """
        return (_powers(self, at, unit) @ _Ratios.of(_unshifted(linear))).rounded()

    def restrictions(self, linear: LinearModel, functions: Sequence[OfPowers]) -> tuple[Floats, Floats]:
        """Return a well-conditioned C, and C·coef - d, which is zero if and only if some functions are.

        For x far from zero the rows that give those are parallel to hundreds of digits. So they are made
        orthonormal in as many digits as that takes.
        """
        ratios = _powers(self, 0.0, 1.0)
        powers = ratios.numerators * Fraction(1, ratios.denominator)
        rows = np.array([sum(powers[j] * weight for j, weight in each.items()) for each, _ in functions])
        exact = rows @ _unshifted(linear) + np.array([[constant] for _, constant in functions])
        digits = 4 * _SPARE_DIGITS
        while True:
            with decimal.localcontext(decimal.Context(prec=digits)):
                least = Decimal(10) ** (_SPARE_DIGITS - digits)
                Q = _orthonormal(_decimal(np.hstack([rows, exact])), len(powers), least)
                if Q is not None:
                    C, values = np.hsplit(Q.astype(np.float64), [len(powers)])
                    C[:, 1:] -= C[:, :1] * linear.shift[: linear.p]
                    return C, values
            digits *= 2

    def polynomials(self, linear: LinearModel) -> list[np.polynomial.Polynomial]:
        """Return each target's polynomial. NumPy maps a domain of width 2ⁿ to its window without rounding."""
        x = np.unique([node[0] for node in self.nodes[not self.intercept :]])
        # A power series keeps most digits near its centre, which outliers must not draw away from the rest.
        centre = float(np.quantile(x, 0.25, method="lower") + np.quantile(x, 0.75, method="lower")) / 2
        half = float(np.abs(x - centre).max())
        unit = max(2.0 ** math.ceil(math.log2(half or abs(centre) or 1.0)), 4 * math.ulp(centre))
        grid = max(unit / 1024, 4 * math.ulp(centre))
        at = round(centre / grid) * grid
        coef = self.parameters(linear, at, unit)
        terms = np.polynomial.polynomial.polyval(np.abs(x - at).max() / unit, np.abs(coef))
        size = np.abs(linear.coef.hi).sum(axis=0) + np.abs(linear.shift[linear.p :])
        if not (EPS * terms <= GOAL * size).all():
            warn(
                "As a power series, this polynomial has fewer than 11 digits at the ends of the range of x, "
                "and may have none. Evaluate the fit with predict.",
                AccuracyWarning,
            )
        kind = _LongPolynomial if abs(at) + unit > EXACT else np.polynomial.Polynomial
        return [kind(each, domain=[at - unit, at + unit]) for each in coef.T]


def _restore(columns: Array, x: Array, lost: Array, nodes: Double, scales: Floats) -> None:
    """Correct the columns, and their low parts if they have any, for what x has ``lost`` in rounding.

    If column P is short by c, the next is short by (c·(x + lost - node) + P·lost)·scale.
    """
    before = 1.0
    change = 0.0
    for k, scale in enumerate(scales.tolist()):
        step = (x - float(nodes.hi[k])) + (lost - float(nodes.lo[k]))
        change = (change * step + before * lost) * scale
        before = 1.0 * columns[0, k, :]  # a copy
        if columns.shape[0] == 1:
            columns[0, k, :] += change
        else:
            corrected = two_sum(before, columns[1, k, :] + change)
            columns[0, k, :] = corrected.hi
            columns[1, k, :] = corrected.lo


class _LongPolynomial(np.polynomial.Polynomial):
    """A polynomial that takes the centre of its domain from integers before it rounds them."""

    def __call__(self, arg: Any) -> Any:
        x = np.asarray(arg)
        if x.dtype.kind not in "iu" or x.itemsize < 8:
            return super().__call__(arg)
        head, tail = head_and_tail(np, np.atleast_1d(x))
        centre = self.domain.mean()
        about_centre = np.polynomial.Polynomial(self.coef, self.domain - centre, self.window)
        return about_centre((head - centre) + tail).reshape(x.shape)[()]


def _unshifted(linear: LinearModel) -> Rationals:
    """Return a model's exact coefficients of the constant 1 and the columns."""
    coef: Rationals = _rational(linear.coef.hi) + _rational(linear.coef.lo)
    shift = _rational(linear.shift)
    coef[0] += shift[linear.p :] - shift[: linear.p] @ coef[1:]
    return coef


def _orthonormal(rows: Decimals, width: int, least: Decimal) -> Decimals | None:
    """Apply Gram-Schmidt to some rows, in place. None if under the share ``least`` of one remains.

    The columns past ``width`` are carried along.
    """
    for i, row in enumerate(rows):
        head = row[:width]
        before = (head @ head).sqrt()
        for earlier in rows[:i]:
            row -= (earlier[:width] @ head) * earlier
        after = (head @ head).sqrt()
        if after < least * before:
            return None
        row /= after
    return rows


@dataclass(frozen=True)
class _Ratios:
    """Rational numbers over one denominator, so that their arithmetic needs no greatest common divisors."""

    numerators: NDArray[np.object_]
    denominator: int

    @staticmethod
    def of(values: Rationals) -> _Ratios:
        listed: list[Fraction] = values.ravel().tolist()
        denominator = math.lcm(*(value.denominator for value in listed))
        numerators = [value.numerator * (denominator // value.denominator) for value in listed]
        return _Ratios(np.array(numerators, dtype=object).reshape(values.shape), denominator)

    def __matmul__(self, other: _Ratios) -> _Ratios:
        return _Ratios(self.numerators @ other.numerators, self.denominator * other.denominator)

    def rounded(self) -> Floats:
        values = [_quotient(numerator, self.denominator) for numerator in self.numerators.ravel().tolist()]
        return np.array(values).reshape(self.numerators.shape)


def _quotient(numerator: int, denominator: int) -> float:
    try:
        return numerator / denominator
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


@functools.lru_cache(maxsize=4)
def _powers(basis: Basis, at: float, unit: float) -> _Ratios:
    """Return M, whose columns hold the constant 1 and the basis in powers of (x - at) / unit."""
    M = np.zeros((1 + basis.degree, 1 + basis.degree), dtype=object)
    M[0, 0] = 1
    denominators = [1]
    for k in range(basis.degree):
        # With u = (x - at) / unit, (x - node)·scale = offset + slope·u.
        gap = Fraction(at) - sum(map(Fraction, basis.nodes[k]))
        factor = _Ratios.of(np.array([gap, Fraction(unit)]) * Fraction(basis.scales[k]))
        offset, slope = factor.numerators
        M[:, k + 1] = M[:, k] * offset
        M[1:, k + 1] += M[:-1, k] * slope
        denominators.append(denominators[-1] * factor.denominator)
    return _Ratios(M * (denominators[-1] // np.array(denominators, dtype=object)), denominators[-1])
