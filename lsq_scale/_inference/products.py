"""Weighted cross products of a block's columns: by the fast Gram kernel, or by QR where that falls short."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backends import Block, backend_of
from .._backends.coded import CodedBackend
from .._backends.coded_products import CodedSquares
from .._methods.choice import TooFewDigits
from .._numerics.lapack import invert, triangular
from .._types import EPS, Floats

GRAM_GOAL = 2e-10  # the relative error that a Gram matrix may leave in any direction


@dataclass(frozen=True)
class Products:
    """ZᵀZ, or the R of Z, for Z = √w·[1, X - shift, y]."""

    sums: Floats | CodedSquares
    squared: bool

    @staticmethod
    def of(block: Block, shift: Floats, squared: bool) -> Products:
        backend = backend_of(block)
        shift = np.append(shift, np.zeros(block.k))
        if not squared:
            return Products(backend.r_factor(block, shift), squared)
        kernel = backend.squares if isinstance(backend, CodedBackend) else backend.gram
        return Products(kernel(block, shift), squared)

    def __add__(self, other: Products) -> Products:
        if not self.squared:
            return Products(triangular(self.matrix, other.matrix), False)
        with np.errstate(over="ignore", invalid="ignore"):
            return Products(operator.add(self.sums, other.sums), True)

    @cached_property
    def _matrix_and_squares(self) -> tuple[Floats, Floats]:
        """The matrix; and where it is ZᵀZ, the squares of the columns that its rounding errors scale with."""
        if not isinstance(self.sums, CodedSquares):
            return self.sums, self.sums.diagonal()
        with np.errstate(over="ignore", invalid="ignore"):
            matrix, unshifted = self.sums.matrix()
        return matrix, np.maximum(matrix.diagonal(), unshifted)

    @property
    def matrix(self) -> Floats:
        return self._matrix_and_squares[0]

    def triangle(self, T: Floats) -> Floats:
        """Return the square R of Z·T."""
        if not self.squared:
            return square_triangle(self.matrix @ T)
        with np.errstate(all="ignore"):
            try:
                U = np.asarray(np.linalg.cholesky(T.T @ self.matrix @ T, upper=True), dtype=np.float64)
            except np.linalg.LinAlgError:
                raise TooFewDigits from None
            # Entry (i, j) of ZᵀZ is off by eps·‖zᵢ‖·‖zⱼ‖. Carry that through T·U⁻¹, which takes ZᵀZ to I.
            error = EPS * np.sum((np.sqrt(self._matrix_and_squares[1])[:, None] * T @ invert(U)) ** 2)
        if not error <= GRAM_GOAL:
            raise TooFewDigits
        return U


def square_triangle(matrix: Floats) -> Floats:
    """Return the R of a matrix, with rows of zeros to make it square."""
    R = triangular(matrix)
    return np.concatenate([R, np.zeros((R.shape[1] - len(R), R.shape[1]))])
