"""From a batch of named columns to numeric blocks, written straight into column-major buffers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .._backends import Block, SideBySide
from .._errors import listing
from .._sources.tables.base import CODED, Level
from .._sources.tables.batch import Batch, Numbers, cut
from .._types import EPS, Array, Floats, Ints
from .coding import Coded, Group
from .design import Design
from .levels import used_codes, value_of
from .nodes import Factor, columns_of
from .observed import Observed, Selection, seems_complete
from .terms import factors_of
from .tokens import shown
from .values import Rows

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
class _LevelCodes:
    """A categorical factor in some rows."""

    codes: NDArray[np.int32]
    positions: NDArray[np.intp]
    """The position of each code among the model's levels. It is arbitrary for one that no row has."""


@dataclass(frozen=True)
class Builder:
    design: Design
    selection: Selection

    @cached_property
    def leaves_screening(self) -> bool:
        """Whether every number that is read reaches the blocks as it is, so that a `Dataset` can screen it.

        A function or a product could hide a NaN or make one, and a level counts only in a complete row.
        """
        design = self.design
        selection = self.selection
        terms = [*design.terms, *((response,) for response in design.responses)]
        return (
            selection.request.fitting
            and bool(design.terms)
            and not design.levels
            and all(len(term) == 1 and term[0].column is not None for term in terms)
            and all(selection.request.uses[column] in CODED for column in selection.keys.values())
        )

    def blocks(self, batch: Batch, block_values: int) -> Iterator[Block]:
        """Yield the observations, and where it `leaves_screening` perhaps other rows too."""
        if self.leaves_screening and seems_complete(batch):
            # Several targets are copied into one array, which must not be long.
            rows = batch.n if len(self.design.responses) == 1 else self.selection.request.batch_rows
            yield from map(self._views, batch.split(rows))
            return
        for observed in self.selection.observations(batch):
            if observed.rows.n or observed.dropped:
                yield from self._blocks(observed, block_values, dense=False)

    def whole_blocks(self, batch: Batch, block_values: int) -> Iterator[Block]:
        """Yield every row of a batch, with NaN for those that are no observation."""
        for short in batch.split(max(block_values // (len(self.design.names) + 2), 1024)):
            (block,) = self._blocks(self.selection.observe(short), 2**62, dense=True)
            yield block if block.kept is None else _spread(block, block.kept, short.n)

    def _views(self, batch: Batch) -> Block:
        """Return all the rows of plain columns as one block, whose X refers to them where they lie."""
        rows = Rows(batch, self.selection.request.uses)
        p = len(self.design.names)
        columns = [rows.as_numbers(group.term[0].node) for group in self._groups]
        arrays = [column.array for column in columns]
        origin = np.array([column.origin for column in columns])
        return Block(
            X=SideBySide(tuple(_as_matrices(arrays[:p]))),
            y=arrays[p][:, None] if len(arrays) == p + 1 else np.stack(arrays[p:]).T,
            w=self.selection.weights_of(batch),
            keys=self.selection.keys_of(rows),
            origin=origin if origin.any() else None,
            resolution=np.array([column.resolution for column in columns[:p]]),
            offset=batch.offset,
        )

    def _blocks(self, observed: Observed, block_values: int, dense: bool) -> Iterator[Block]:
        """The first block counts the dropped rows, and may have no others."""
        rows = observed.rows
        p = len(self.design.names)
        k = len(self.design.responses)
        fillings = self._fillings(rows)
        origin = np.zeros(p + k)
        resolution = np.zeros(p + k)
        for filling, group in zip(fillings, self._groups, strict=True):
            if filling.numbers is not None:
                columns = slice(filling.start, filling.start + group.width)
                origin[columns] = filling.numbers.origin
                resolution[columns] = filling.numbers.resolution
        of_X = fillings[: len(self.design.groups)]
        of_y = [replace(filling, start=filling.start - p) for filling in fillings[len(of_X) :]]
        keys = self.selection.keys_of(rows)
        sparse = not dense and p >= _SPARSE_WIDTH and len(of_X) <= _SPARSE_SHARE * p
        width = (len(of_X) if sparse else p) + k + 1
        count = -(-rows.n // max(block_values // width, min(16 * p, 4096), 1)) or 1
        for number in range(count):
            span = slice(rows.n * number // count, rows.n * (number + 1) // count)
            yield Block(
                X=_compressed(of_X, span, p) if sparse else _filled(of_X, span, p),
                y=_filled(of_y, span, k),
                w=None if observed.w is None else observed.w[span],
                keys=cut(keys, span),
                origin=origin if origin.any() else None,
                resolution=resolution[:p],
                offset=rows.batch.offset + (span.start if rows.kept is None else 0),
                kept=None if rows.kept is None else rows.kept[span],
                dropped=0 if number else observed.dropped,
            )

    @cached_property
    def _groups(self) -> list[Group]:
        """Those of ``[X y]``."""
        responses = [Group(term=(response,), factors=(response,)) for response in self.design.responses]
        return [*self.design.groups, *responses]

    @cached_property
    def _factors(self) -> list[Factor]:
        return factors_of(self.design.terms)

    @cached_property
    def _positions(self) -> dict[str, dict[Level, int]]:
        """The position of each level, by the factor's text."""
        return {
            text: {level: position for position, level in enumerate(levels)}
            for text, levels in self.design.levels.items()
        }

    def _fillings(self, rows: Rows) -> list[_Filling]:
        numbers = {response.text: self._numbers(response, rows) for response in self.design.responses}
        categories = {}
        for factor in self._factors:
            if factor.text in self.design.levels:
                categories[factor.text] = self._level_codes(factor, rows)
            else:
                numbers[factor.text] = self._numbers(factor, rows)
        fillings = []
        start = 0
        for group in self._groups:
            columns = _indicated_columns(group.coded, categories, start, spare=len(self.design.names))
            product = _product([numbers[factor.text] for factor in group.numeric], plain=columns is not None)
            fillings.append(_Filling(start=start, numbers=product, columns=columns))
            start += group.width
        return fillings

    def _numbers(self, factor: Factor, rows: Rows) -> Numbers:
        numbers = rows.as_numbers(factor.node)
        if factor.column is not None or not self.selection.request.fitting:
            return numbers
        finite = np.isfinite(numbers.array)
        if finite.all():
            return numbers
        row = int(finite.argmin())
        names = [name for name in dict.fromkeys(columns_of(factor.node)) if rows.uses[name] == "number"]
        values = " and ".join(f"{name} is {rows.numbers(name).true_values[row]:g}" for name in names[:4])
        raise ValueError(
            f"{shown(factor.text)} is {'undefined' if np.isnan(numbers.array[row]) else 'infinity'} "
            f"where {values or 'it is computed'}{rows.place(row)}. Remove those rows, or change the term."
        )

    def _level_codes(self, factor: Factor, rows: Rows) -> _LevelCodes:
        column = rows.as_categories(factor.node)
        known = self._positions[factor.text]
        # Counting the rows of each code costs less than looking up a long dictionary.
        codes = used_codes(column) if len(column.levels) > rows.n // 64 else np.arange(len(column.levels))
        positions = np.zeros(len(column.levels), dtype=np.intp)
        positions[codes] = [_position(level, known) for level in column.levels[codes].tolist()]
        unknown = positions < 0
        if unknown.any() and unknown.take(column.codes).any():
            row = int(unknown.take(column.codes).argmax())
            value = column.levels.item(column.codes[row])
            raise ValueError(
                f"{shown(factor.text)} has the value {shown(value) if isinstance(value, str) else value}"
                f"{rows.place(row)}, which is not among the model's levels: "
                f"{listing(list(map(str, known)))}."
            )
        return _LevelCodes(codes=column.codes, positions=positions)


def _as_matrices(columns: list[Floats]) -> Iterator[Floats]:
    """Yield views of the columns. Neighbours in a row-major matrix stay together, to be read by rows."""
    runs: list[list[Floats]] = []
    for column in columns:
        if runs and _lies_next_to(runs[-1][-1], column):
            runs[-1].append(column)
        else:
            runs.append([column])
    for first, *others in runs:
        shape = (len(first), 1 + len(others))
        yield as_strided(first, shape, (first.strides[0], first.itemsize)) if others else first[:, None]


def _lies_next_to(left: Floats, right: Floats) -> bool:
    """Tell whether two columns interleave in memory, which proves them parts of one array."""
    if len(left) < 2 or left.strides[0] <= left.itemsize or left.strides != right.strides:
        return False
    return right.ctypes.data - left.ctypes.data == left.itemsize


def _position(value: Level, known: Mapping[Level, int]) -> int:
    """Find a level, which one table may hold as text and another as a number. −1 if it is none."""
    if value in known:
        return known[value]
    return known.get(value_of(value) if isinstance(value, str) else str(value), -1)


def _indicated_columns(
    factors: list[Coded], categories: Mapping[str, _LevelCodes], start: int, spare: int
) -> NDArray[np.intp] | None:
    """Return the column that each row's levels indicate. A row at a baseline gets the ``spare`` one."""
    columns = None
    stride = 1
    for coded in factors:
        category = categories[coded.factor.text]
        steps = category.positions * stride
        if coded.baseline is not None:
            steps -= stride * (category.positions > coded.baseline)
            steps[category.positions == coded.baseline] = spare
        if columns is None:
            columns = np.minimum(start + steps, spare).take(category.codes)
        else:
            columns = np.minimum(columns + steps.take(category.codes), spare)
        stride *= coded.width
    return columns


def _product(factors: list[Numbers], plain: bool) -> Numbers | None:
    """Multiply numeric factors. One alone keeps its origin, unless it must be ``plain``."""
    if not factors:
        return None
    if len(factors) == 1 and not (plain and factors[0].origin):
        return factors[0]
    array = factors[0].true_values
    with np.errstate(all="ignore"):
        for other in factors[1:]:
            array = array * other.true_values
    return Numbers(array=array, resolution=max(EPS, *(factor.resolution for factor in factors)))


def _filled(fillings: list[_Filling], span: slice, width: int) -> Array:
    n = span.stop - span.start
    buffer = np.empty((width + 1, n))
    flat = buffer.reshape(-1)
    rows = np.arange(n)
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
    values = np.empty(shape)
    columns = np.empty(shape, dtype=np.int32)
    for j, filling in enumerate(fillings):
        values[:, j] = 1.0 if filling.numbers is None else filling.numbers.array[span]
        columns[:, j] = filling.start if filling.columns is None else filling.columns[span]
    stored = columns < width
    starts = np.r_[0, np.cumsum(stored.sum(axis=1))].astype(np.int32)
    return scipy.sparse.csr_array((values[stored], columns[stored], starts), (shape[0], width))


def _spread(block: Block, kept: Ints, n: int) -> Block:
    X = np.full((n, block.p), np.nan, order="F")
    X[kept] = block.X
    y = np.full((n, block.k), np.nan, order="F")
    y[kept] = block.y
    w = None
    if block.w is not None:
        w = np.zeros(n)
        w[kept] = block.w
    return replace(block, X=X, y=y, w=w, keys={}, kept=None, dropped=0)
