"""Weighted cross products of a block's columns: by the fast Gram kernel, or by QR where that falls short."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import Block, backend_of
from .._methods.choice import TooFewDigits
from .._numerics.lapack import invert, triangular
from .._types import EPS, Floats

_GOAL = 2e-10  # the relative error that a Gram matrix may leave in any direction


@dataclass(frozen=True)
class Products:
    """ZᵀZ, or the R of Z, for Z = √w·[1, X - shift, y]."""

    matrix: Floats
    squared: bool

    @staticmethod
    def of(block: Block, shift: Floats, squared: bool) -> Products:
        backend = backend_of(block)
        kernel = backend.gram if squared else backend.r_factor
        return Products(kernel(block, np.r_[shift, np.zeros(block.k)]), squared)

    def __add__(self, other: Products) -> Products:
        if not self.squared:
            return Products(triangular(self.matrix, other.matrix), False)
        with np.errstate(over="ignore", invalid="ignore"):
            return Products(self.matrix + other.matrix, True)

    def triangle(self, T: Floats) -> Floats:
        """Return the square R of Z·T."""
        if not self.squared:
            return square_triangle(self.matrix @ T)
        with np.errstate(all="ignore"):
            try:
                U = np.asarray(np.linalg.cholesky(T.T @ self.matrix @ T, upper=True), dtype=np.float64)
            except np.linalg.LinAlgError:
                raise TooFewDigits from None
            # Entry (i, j) of ZᵀZ is off by eps·‖zᵢ‖·‖zⱼ‖, which this carries to where the result is I.
            error = EPS * np.sum((np.sqrt(self.matrix.diagonal())[:, None] * T @ invert(U)) ** 2)
        if not error <= _GOAL:
            raise TooFewDigits
        return U


def square_triangle(matrix: Floats) -> Floats:
    """Return the R of a matrix, with rows of zeros to make it square."""
    R = triangular(matrix)
    return np.pad(R, ((0, R.shape[1] - len(R)), (0, 0)))
