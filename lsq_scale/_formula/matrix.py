"""From a batch of named columns to numeric blocks, written straight into column-major buffers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from .._backends import Block
from .._errors import listing
from .._sources.tables.base import Batch, Level
from .._types import EPS, Array, Ints
from .coding import Coded, Group
from .design import Design
from .levels import value_of
from .nodes import Factor, columns_of
from .observed import Selection
from .terms import factors_of
from .tokens import shown
from .values import Numbers, Rows

_SPARSE_WIDTH = 256
_SPARSE_SHARE = 0.04  # of the values may be other than zero, for a sparse matrix to pay


@dataclass(frozen=True)
class _Filling:
    """The values of a group of columns."""

    start: int
    numbers: Numbers | None
    """None stands for ones."""
    columns: NDArray[np.intp] | None
    """For indicators: the one column of each row that is not zero."""


@dataclass(frozen=True)
class Builder:
    design: Design
    selection: Selection

    @cached_property
    def _positions(self) -> dict[str, dict[Level, int]]:
        return {text: {level: i for i, level in enumerate(each)} for text, each in self.design.levels.items()}

    def blocks(self, batch: Batch, block_values: int, dense: bool = False) -> Iterator[Block]:
        """Yield the observations. The first block counts the dropped rows, and may have no others."""
        design, seen = self.design, self.selection.observe(batch)
        rows, p, k = seen.rows, len(design.names), len(design.responses)
        origin, resolution = np.zeros(p + k), np.zeros(p + k)
        with np.errstate(all="ignore"):
            fillings = list(self._fillings(rows, p))
        for filling, group in zip(fillings, self._groups, strict=True):
            if filling.numbers is not None:
                span = slice(filling.start, filling.start + group.width)
                origin[span], resolution[span] = filling.numbers.origin, filling.numbers.resolution
        keys = {name: self.selection.key_of(name, rows) for name in self.selection.keys}
        groups = len(design.groups)
        sparse = not dense and p >= _SPARSE_WIDTH and groups <= _SPARSE_SHARE * p
        width = (groups if sparse else p) + k + 1
        pieces = -(-rows.n // max(block_values // width, min(16 * p, 4096))) or 1
        for piece in range(pieces):
            span = slice(rows.n * piece // pieces, rows.n * (piece + 1) // pieces)
            yield Block(
                (_compressed if sparse else _filled)(fillings[:groups], span, p),
                _filled([replace(each, start=each.start - p) for each in fillings[groups:]], span, k),
                None if seen.w is None else seen.w[span],
                {name: replace(key, codes=key.codes[span]) for name, key in keys.items()},
                origin if origin.any() else None,
                resolution[:p],
                offset=batch.offset + (span.start if rows.kept is None else 0),
                kept=None if rows.kept is None else rows.kept[span],
                dropped=0 if piece else seen.dropped,
            )

    def whole_blocks(self, batch: Batch, block_values: int) -> Iterator[Block]:
        """Yield every row of a batch, with NaN for those that are no observation."""
        rows = max(block_values // (len(self.design.names) + 2), 1024)
        for start in range(0, batch.n, rows):
            span, n = slice(start, start + rows), min(rows, batch.n - start)
            columns, beside = (
                {name: a[span] for name, a in d.items()} for d in (batch.columns, batch.beside)
            )
            part = replace(batch, columns=columns, beside=beside, n=n, offset=batch.offset + start)
            (block,) = self.blocks(part, 2**62, dense=True)
            yield block if block.kept is None else _spread(block, block.kept, n)

    @cached_property
    def _groups(self) -> list[Group]:
        return [*self.design.groups, *(Group((response,), (response,)) for response in self.design.responses)]

    def _fillings(self, rows: Rows, spare: int) -> Iterator[_Filling]:
        """Yield the filling of each group. A row at the baseline is written to the ``spare`` column."""
        design, start = self.design, 0
        numbers = {factor.text: self._numbers(factor, rows) for factor in design.responses}
        levels = {}
        for factor in factors_of(design.terms):
            if factor.text in design.levels:
                levels[factor.text] = self._level_codes(factor, rows)
            else:
                numbers[factor.text] = self._numbers(factor, rows)
        for group in self._groups:
            columns, stride = None, 1
            for coded in (each for each in group.factors if isinstance(each, Coded)):
                codes, positions = levels[coded.factor.text]
                steps = positions * stride
                if coded.baseline is not None:
                    steps = np.where(
                        positions == coded.baseline, spare, steps - stride * (positions > coded.baseline)
                    )
                if columns is None:
                    columns = np.minimum(start + steps, spare).take(codes)
                else:
                    columns = np.minimum(columns + steps.take(codes), spare)
                stride *= coded.width
            factors = [numbers[each.text] for each in group.factors if isinstance(each, Factor)]
            yield _Filling(start, _product(factors, plain=columns is not None), columns)
            start += group.width

    def _numbers(self, factor: Factor, rows: Rows) -> Numbers:
        numbers = rows.evaluate(factor.node)
        if (
            factor.column is None
            and self.selection.request.fitting
            and not (finite := np.isfinite(numbers.array)).all()
        ):
            row = int(finite.argmin())
            names = [name for name in dict.fromkeys(columns_of(factor.node)) if rows.uses[name] == "number"]
            values = " and ".join(f"{name} is {rows.numbers(name).whole[row]:g}" for name in names[:4])
            raise ValueError(
                f"{shown(factor.text)} is {'undefined' if np.isnan(numbers.array[row]) else 'infinity'} "
                f"where {values or 'it is computed'}{rows.batch.place}. Remove those rows, "
                "or change the term."
            )
        return numbers

    def _level_codes(self, factor: Factor, rows: Rows) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return each row's code, and each code's position among the levels."""
        found, known = rows.levels(factor.node), self._positions[factor.text]
        positions = np.array([_position(value, known) for value in found.values], dtype=np.intp)
        if (positions < 0).any() and (unknown := [code for code in found.used() if positions[code] < 0]):
            value = found.values[unknown[0]]
            raise ValueError(
                f"{shown(factor.text)} has the value {shown(value) if isinstance(value, str) else value}"
                f"{rows.batch.place}, which is not among the model's levels: "
                f"{listing(list(map(str, known)))}."
            )
        return found.codes, positions


def _position(value: Level | None, known: dict[Level, int]) -> int:
    """Find a level, which one table may hold as text and another as a number."""
    if value is None:
        return -1
    if value in known:
        return known[value]
    return known.get(value_of(value) if isinstance(value, str) else str(value), -1)


def _product(factors: list[Numbers], plain: bool) -> Numbers | None:
    """Multiply numeric factors. One alone keeps its origin, unless it must be ``plain``."""
    if not factors:
        return None
    if len(factors) == 1 and not (plain and factors[0].origin):
        return factors[0]
    array = factors[0].whole
    for other in factors[1:]:
        array = array * other.whole
    return Numbers(array, 0.0, max(EPS, *(each.resolution for each in factors)))


def _filled(fillings: list[_Filling], span: slice, width: int) -> Array:
    n = span.stop - span.start
    buffer = np.empty((width + 1, n))
    flat, rows = buffer.reshape(-1), np.arange(n)
    for filling, stop in zip(fillings, [*(each.start for each in fillings), width][1:], strict=True):
        values = 1.0 if filling.numbers is None else filling.numbers.array[span]
        if filling.columns is None:
            buffer[filling.start] = values
        else:
            buffer[filling.start : stop] = 0.0
            flat[filling.columns[span] * n + rows] = values
    return buffer[:width].T


def _compressed(fillings: list[_Filling], span: slice, width: int) -> Array:
    shape = (span.stop - span.start, len(fillings))
    values, columns = np.empty(shape), np.empty(shape, dtype=np.int32)
    for j, filling in enumerate(fillings):
        values[:, j] = 1.0 if filling.numbers is None else filling.numbers.array[span]
        columns[:, j] = filling.start if filling.columns is None else filling.columns[span]
    stored = columns < width
    starts = np.r_[0, np.cumsum(stored.sum(axis=1))].astype(np.int32)
    return scipy.sparse.csr_array((values[stored], columns[stored], starts), (shape[0], width))


def _spread(block: Block, kept: Ints, n: int) -> Block:
    X, y = (np.full((n, part.shape[1]), np.nan, order="F") for part in (block.X, block.y))
    X[kept], y[kept] = block.X, block.y
    w = None
    if block.w is not None:
        w = np.zeros(n)
        w[kept] = block.w
    return replace(block, X=X, y=y, w=w, keys={}, kept=None, dropped=0)
