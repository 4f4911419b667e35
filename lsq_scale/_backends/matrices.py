"""Matrices that refer to other arrays, so that kernels can read the user's data where it lies.

Each has a ``shape`` and can be cut by ``[rows, :]``. `Backend.as_float64` makes an array of it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._types import Array


@dataclass(frozen=True)
class SelectedRows:
    """``array[rows, :]``."""

    array: Array
    rows: Array
    """32-bit integers, on the array's device."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.array.shape[1]

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def __getitem__(self, index: tuple[slice, slice]) -> SelectedRows:
        return SelectedRows(self.array[:, index[1]], self.rows[index[0]])


@dataclass(frozen=True)
class SideBySide:
    """Host matrices with the same rows and any types, such as the columns of a frame."""

    parts: tuple[Array, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(part.shape[1] for part in self.parts)

    def __getitem__(self, index: tuple[slice, slice]) -> SideBySide:
        assert index[1] == slice(None)
        return SideBySide(tuple(part[index] for part in self.parts))


def parts_of(matrix: Array) -> tuple[Array, ...]:
    return matrix.parts if isinstance(matrix, SideBySide) else (matrix,)
