"""The products of the columns with one combination of them, from blocks or from their factor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from ..._backends import Block, backend_of, is_instance
from ..._execution.merge import merge_all
from ..._model.factor import RFactor
from ..._model.moments import Moments
from ..._numerics.double import exponent_of
from ..._types import Bools, Floats, Ints

_FAR = 4.0  # deviations of a mean from zero, past which it is taken out. That leaves sparse columns sparse.
_LEVEL = 0.7071067811865476  # no round number, so that no ordinary row has r = 0
_SMALLEST = np.finfo(float).tiny  # values below it have lost digits
_IN_RANGE = 200  # the largest exponent of a unit whose products need no scaling
_SPARSE_RUN = 2**17  # rows; SciPy adds up their terms one after another
_STRIP = 256  # rows of a factor that are copied at once


@dataclass(frozen=True)
class Products:
    """For a = [1, X - shift] and r = (y - shift) - a·coef, with each column in its `Probe.unit`."""

    cross: Floats
    """Σw·a·r, of shape (1 + p, k)."""
    squares: Floats
    """Σw·r², of shape (k,)."""

    def __add__(self, other: Products) -> Products:
        return Products(self.cross + other.cross, self.squares + other.squares)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.cross).all() and np.isfinite(self.squares).all())

    def distance(self, other: Products) -> float:
        return float(np.abs(np.vstack([self.cross - other.cross, self.squares - other.squares])).max())


@dataclass(frozen=True)
class Probe:
    """A combination r of the columns for each target, in which every column counts alike."""

    shift: Floats
    """For each column of ``[X y]``."""
    unit: Floats
    """The norm of the column of ones, and then of each column of ``[X y] - shift``."""
    coef: Floats
    """Shape (1 + p,), for columns of norm 1."""

    @staticmethod
    def of(moments: Moments, norms: Floats, coded: Bools | None = None, mixed: bool = False) -> Probe:
        """Suit a probe to some rows, whose centred columns have these norms.

        ``coded`` columns are not shifted, since their products would be rounded before that. Unless it is
        ``mixed``, r is y and a constant, so that its products follow from a `Survey`.
        """
        root = np.sqrt(moments.weight)
        mean = moments.mean.hi
        far = np.abs(mean) / _FAR > norms / root
        shift = np.where(far if coded is None else far & ~coded, mean, 0.0)
        deviation = np.hypot(norms / root, (moments.mean - shift).hi)
        # A constant column has no scale but that of its value.
        deviation = np.where(deviation > 0, deviation, np.where(mean == 0, 1.0, np.abs(mean)))
        unit = np.clip(root * np.maximum(deviation, _SMALLEST), _SMALLEST, np.finfo(float).max)
        p = len(moments.resolution)
        slopes = _irregular(p) if mixed else np.zeros(p)
        return Probe(shift=shift, unit=np.append(root, unit), coef=np.append(-_LEVEL, slopes))

    @property
    def p(self) -> int:
        return len(self.coef) - 1

    def of_block(self, block: Block) -> Products:
        """Return the products of some observations."""
        exponent = exponent_of(self.unit)
        if np.abs(exponent).max() > _IN_RANGE:
            return self._of_scaled(block, exponent)
        parts = block.split(_SPARSE_RUN) if is_instance(block.X, "scipy.sparse", "sparray") else [block]
        return _total([self._in_range(part) for part in parts])

    def _in_range(self, block: Block) -> Products:
        columns = self.unit[: 1 + self.p, None]
        targets = self.unit[1 + self.p :]
        coef = self.coef[:, None] / columns * targets
        total, cross, squares = backend_of(block).residual_sums(block, block.local(self.shift), coef)
        return Products(cross=np.vstack([total, cross]) / columns / targets, squares=squares / targets**2)

    def _of_scaled(self, block: Block, exponent: Ints) -> Products:
        """Bring each norm near 1 by powers of two, which change no product."""
        of_columns = exponent[0] - exponent[1:]
        probe = replace(self, shift=np.ldexp(self.shift, of_columns), unit=np.ldexp(self.unit, -exponent))
        backend = backend_of(block)
        scale = float(np.ldexp(1.0, -exponent[0]))
        found = []
        for piece in backend.pieces(block):
            w = backend.from_host(np.ones(piece.n), piece.y) if piece.w is None else piece.w
            scaled = replace(backend.scaled(piece, of_columns), w=backend.as_float64(w) * scale * scale)
            found.append(probe._in_range(scaled))
        return _total(found)

    def of_factor(self, factor: RFactor, columns: Ints | None) -> Products:
        """Return the products of the rows behind a factor. The probe may cover only some ``columns``."""
        at = places(columns, factor.p, factor.R.shape[1])
        found = [self.of_means(factor.moments, at)]
        for start in range(0, len(factor.R), _STRIP):
            # RᵀR is the centred ZᵀWZ, so the rows of R stand for those of the data, without their ones.
            rows = factor.R[start : start + _STRIP, at] / self.unit[1:]
            found.append(self._of_rows(np.column_stack([np.zeros(len(rows)), rows])))
        return _total(found)

    def of_means(self, moments: Moments, at: Ints) -> Products:
        """Return what the products of the centred columns lack: those of one row, the means, of weight Σw."""
        row = np.append(1.0, (moments.mean[at] - self.shift).hi)
        return self._of_rows((row / self.unit * np.sqrt(moments.weight))[None])

    def _of_rows(self, rows: Floats) -> Products:
        a = rows[:, : 1 + self.p]
        r = rows[:, 1 + self.p :] - (a @ self.coef)[:, None]
        return Products(cross=a.T @ r, squares=(r * r).sum(axis=0))


def places(columns: Ints | None, p: int, width: int) -> Ints:
    """Return the places in ``[X y]`` of some columns of X, or all of them, and of the targets."""
    return np.arange(width) if columns is None else np.append(columns, np.arange(p, width))


def _irregular(p: int) -> Floats:
    """Return a vector of length below 1, with no small entry and no pattern that the columns could share."""
    turns = np.arange(1, p + 1) ** 2 * 0.6180339887498949 % 1.0
    return np.asarray(np.where(turns < 0.5, turns - 1, turns) / np.sqrt(max(p, 1)))


def _total(parts: list[Products]) -> Products:
    total = merge_all(parts, add)
    assert total is not None
    return total
