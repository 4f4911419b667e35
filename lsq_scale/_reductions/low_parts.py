"""What float64 has rounded away from the columns of a block. Work in double-double adds it back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._backends import Block, backend_of, is_sparse
from .._backends.exact_columns import ByCode, ExactColumn, Scattered
from .._backends.matrices import CodedColumns, CodedMatrix, SideBySide, parts_of, some_columns
from .._numerics.double import Double, two_sum
from .._sources.origins import exact_columns, exact_values, single_columns
from .._types import EPS, Array, Ints

_ROUNDINGS = 16  # the most by which a stored column may be off, in eps of its largest value

_Parts: TypeAlias = list[tuple[Ints, Array]]
"""Some columns, and their low parts."""


@dataclass(frozen=True, kw_only=True)
class LowParts:
    """The exact column ``columns[i]`` of ``[X y]`` is the stored one plus column i of ``values``."""

    columns: Ints
    values: Array
    """Dense; or sparse or coded, where X is."""

    @staticmethod
    def of(block: Block) -> LowParts | None:
        """Gather `Block.low`, `Block.y_low` and those of the exact columns. None if there are none."""
        parts = []
        if block.low is not None:
            parts.append((np.arange(block.p), block.low))
        if block.y_low is not None:
            parts.append((block.p + np.arange(block.k), block.y_low))
        if isinstance(block.X, CodedMatrix):
            return _of_coded(block, parts)
        exact = single_columns(block)
        if exact and is_sparse(block.X):
            return _of_sparse(block, exact, parts)
        return _joined(block, parts + _of_dense(block, exact))

    def slopes(self, coef: Double) -> Double:
        """Return their coefficients in y - A·coef, as further columns of A. That of a target's is -1."""
        return Double.joined(coef[1:], Double.of(-np.eye(coef.hi.shape[1])))[self.columns]

    def times(self, block: Block, matrix: Array) -> Array:
        """Multiply the values by a host matrix."""
        alone = Block(X=self.values, y=block.y[:, :0])
        return backend_of(alone).predict(alone, np.zeros(alone.p), np.pad(matrix, ((1, 0), (0, 0))))

    def beside(self, block: Block) -> Block:
        """Return a block that has them as further columns of X."""
        X = block.X
        if isinstance(X, CodedMatrix):
            coded = self.values
            X = CodedMatrix(
                numeric=_side_by_side(X.numeric, coded.numeric),
                numeric_columns=np.append(X.numeric_columns, block.p + coded.numeric_columns),
                groups=(*X.groups, *(replace(group, start=block.p + group.start) for group in coded.groups)),
            )
        else:
            X = _side_by_side(X, self.values)
        added = np.zeros(len(self.columns))
        origin = None if block.origin is None else np.insert(block.origin, block.p, added)
        return replace(block, X=X, origin=origin, resolution=None, low=None, y_low=None, exact={})


def _side_by_side(left: Array, right: Array) -> Array:
    if is_sparse(left):
        from scipy import sparse

        return sparse.hstack([left, sparse.csr_array(right)], format="csr")
    if isinstance(right, np.ndarray):
        return SideBySide((*parts_of(left), right))
    backend = backend_of(right)
    return backend.xp.concat([backend.as_float64(left), right], axis=1)


def _joined(block: Block, parts: _Parts) -> LowParts | None:
    if not parts:
        return None
    columns, values = zip(*parts, strict=True)
    joined = values[0] if len(values) == 1 else backend_of(block).xp.concat(values, axis=1)
    return LowParts(columns=np.concatenate(columns), values=joined)


def _of_dense(block: Block, exact: dict[int, ExactColumn]) -> _Parts:
    lows = {j: _rounded_away(block, j, column, _stored(block, j)) for j, column in exact.items()}
    return [(np.array([j]), low[:, None]) for j, low in lows.items() if low is not None]


def _of_coded(block: Block, parts: _Parts) -> LowParts | None:
    """Keep those of a coded group as codes too, after the dense ones."""
    exact = exact_columns(block)
    by_code = {j: column for j, column in exact.items() if isinstance(column, ByCode)}
    dense = _joined(block, parts + _of_dense(block, {j: exact[j] for j in exact if j not in by_code}))
    columns = numeric_columns = np.zeros(0, dtype=np.int64) if dense is None else dense.columns
    groups: list[CodedColumns] = []
    for group in block.X.groups:
        if group.start not in by_code or group.values is None:
            continue
        low = _rounded_away(block, group.start, by_code[group.start], group.values)
        if low is not None:
            groups.append(replace(group, start=len(columns), values=low))
            columns = np.append(columns, group.start + np.arange(group.width))
    if not len(columns):
        return None
    values = CodedMatrix(
        numeric=backend_of(block).as_float64(block.y[:, :0]) if dense is None else dense.values,
        numeric_columns=np.arange(len(numeric_columns)),
        groups=tuple(groups),
    )
    return LowParts(columns=columns, values=values)


def _of_sparse(block: Block, exact: dict[int, ExactColumn], parts: _Parts) -> LowParts | None:
    """Look only at the stored values of a column that has zeros."""
    from scipy import sparse

    scattered = {j: column for j, column in exact.items() if isinstance(column, Scattered) and j < block.p}
    dense = parts + _of_dense(block, {j: exact[j] for j in exact if j not in scattered})
    parts = [(columns, sparse.csc_array(values)) for columns, values in dense]
    by_column = block.X.tocsc()
    for j, column in scattered.items():
        stored = by_column[:, [j]][column.rows].toarray()[:, 0]
        low = _rounded_away(block, j, column.values, stored)
        if low is not None:
            values = sparse.csc_array((low, column.rows, [0, len(low)]), shape=(block.n, 1))
            parts.append((np.array([j]), values))
    if not parts:
        return None
    columns, values = zip(*parts, strict=True)
    return LowParts(columns=np.concatenate(columns), values=sparse.hstack(values, format="csr"))


def _rounded_away(block: Block, j: int, column: ExactColumn, stored: Array | None) -> Array | None:
    """Return what the stored values of column j lack, if anything."""
    if stored is None or not stored.shape[0]:
        return None
    xp = backend_of(block).xp
    exact = exact_values(block, column)
    if block.origin is not None and block.origin[j]:
        local = two_sum(exact.hi, -float(block.origin[j]))
        exact = Double(local.hi, local.lo + exact.lo)
    low = (exact.hi - stored) + exact.lo
    present = xp.isfinite(low)
    if not xp.all(present):
        low = xp.where(present, low, xp.zeros_like(low))
        stored = xp.where(present, stored, xp.zeros_like(low))
    # A step may have put another column in its place, which differs by more than rounding.
    return low if 0 < float(xp.max(xp.abs(low))) <= _ROUNDINGS * EPS * float(xp.max(xp.abs(stored))) else None


def _stored(block: Block, j: int) -> Array | None:
    """Return column j of ``[X y]``, if there is one."""
    backend = backend_of(block)
    matrix = block.X
    if j >= block.p:
        matrix = block.y
        j -= block.p
    elif isinstance(matrix, CodedMatrix):
        for group in matrix.groups:
            if group.start <= j < group.start + group.width:
                if group.values is None:
                    return None
                return backend.xp.where(group.codes == j - group.start, group.values, 0.0)
        j = int(np.searchsorted(matrix.numeric_columns, j))
        matrix = matrix.numeric
    if j >= matrix.shape[1]:
        return None
    return backend.as_float64(some_columns(matrix, slice(j, j + 1)))[:, 0]
