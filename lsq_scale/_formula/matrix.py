"""From a batch of named columns to blocks. Numbers stay views where they can, and categories stay codes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._backends import NUMPY, Block, Key, SideBySide
from .._backends.exact_columns import ByCode, ExactColumn, in_rows
from .._backends.matrices import CodedColumns, CodedMatrix
from .._sources.tables.base import CODED
from .._sources.tables.batch import Batch, Numbers
from .._types import Array, Floats, Ints
from .categories import KnownLevels, column_codes, combined, occurring
from .coding import Outline
from .design import Design
from .levels import FoundLevels, levels_in
from .nodes import Factor
from .observed import Observed, Selection, seems_complete
from .products import product_of, with_exact_values
from .terms import factors_of
from .values import Rows


class _Columns(NamedTuple):
    """A group of columns in some rows."""

    numbers: Numbers | None
    """None stands for ones."""
    key: Key | None = None
    """For indicators: the column of each row, where that is below ``width``."""
    width: int = 1


@dataclass(frozen=True)
class _Builder(ABC):
    design: Design
    selection: Selection

    @property
    @abstractmethod
    def stored_width(self) -> int:
        """The numbers and codes that a block holds for each row."""

    def observations(self, batch: Batch, block_values: int) -> Iterator[Observed]:
        for short in batch.split(self._block_rows(block_values)):
            for observed in self.selection.observations(short):
                if observed.rows.n or observed.dropped:
                    yield observed

    def _block_rows(self, block_values: int) -> int:
        return max(block_values // self.stored_width, min(16 * self.stored_width, 4096))

    @cached_property
    def known(self) -> KnownLevels:
        return KnownLevels(self.design.levels)

    @cached_property
    def _levelled(self) -> list[Factor]:
        """The categories whose levels the design has."""
        return [factor for factor in factors_of(self.design.terms) if factor.text in self.design.levels]

    @property
    def _categories(self) -> Collection[Factor]:
        return self._levelled

    @cached_property
    def _numeric(self) -> list[Factor]:
        """A factor for each column of the responses and the numeric factors."""
        categories = set(self._categories)
        numeric = [factor for factor in factors_of(self.design.terms) if factor not in categories]
        return [part for factor in (*self.design.responses, *numeric) for part in factor.parts]

    def _numbers(self, rows: Rows) -> dict[str, Numbers]:
        fitting = self.selection.request.fitting
        numbers = {}
        for part in self._numeric:
            values = rows.finite(part) if fitting else rows.as_numbers(part.node)
            numbers[part.text] = with_exact_values(part, values, rows)
        return numbers

    def _block(self, observed: Observed, groups: Sequence[_Columns], numbers: Mapping[str, Numbers]) -> Block:
        rows = observed.rows
        targets = [numbers[response.text] for response in self.design.responses]
        each = [group.numbers or Numbers(array=np.ones(())) for group in groups]
        widths = [group.width for group in groups]
        origin = np.append(np.repeat([part.origin for part in each], widths), [y.origin for y in targets])
        arrays = [y.array for y in targets]
        return Block(
            X=_matrix(groups, rows.n),
            y=arrays[0][:, None] if len(arrays) == 1 else np.reshape(arrays, (len(arrays), rows.n)).T,
            w=observed.w,
            keys=self.selection.keys_of(rows),
            origin=origin if origin.any() else None,
            resolution=np.repeat([part.resolution for part in each], widths).astype(np.float64),
            offset=rows.batch.offset,
            kept=rows.kept,
            dropped=observed.dropped,
            exact=_exact_columns([*groups, *map(_Columns, targets)]),
        )


@dataclass(frozen=True)
class Builder(_Builder):
    """Builds the columns of a design whose levels are known."""

    refuse_unseen: bool = True
    """Otherwise `whole_blocks` takes a row with an unknown level for no observation."""

    @cached_property
    def stored_width(self) -> int:
        return len(self.design.groups) + len(self.design.responses) + 1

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
            for part in batch.split(rows):
                unscreened = Rows(part, self.selection.request.uses)
                yield self.block(Observed(rows=unscreened, w=self.selection.weights_of(part), dropped=0))
            return
        yield from map(self.block, self.observations(batch, block_values))

    def whole_blocks(self, batch: Batch, block_values: int) -> Iterator[Block]:
        """Yield every row of a batch, with NaN for those that are no observation."""
        for short in batch.split(self._block_rows(block_values)):
            observed = self.selection.observe(short)
            block = self.block(observed if self.refuse_unseen else self._with_known_levels(observed))
            if block.kept is not None:
                keys = self.selection.keys_of(Rows(short, self.selection.request.uses))
                block = replace(_spread(block, block.kept, short.n), keys=keys, dropped=block.dropped)
            yield block

    def _with_known_levels(self, observed: Observed) -> Observed:
        rows = observed.rows
        known = np.ones(rows.n, dtype=bool)
        for factor in self._levelled:
            key = occurring(rows.as_categories(factor.node))
            known &= (self.known.positions(factor, key.levels.tolist()) >= 0).take(key.codes)
        kept = np.flatnonzero(known) if rows.kept is None else rows.kept[known]
        w = None if observed.w is None else observed.w[known]
        return replace(observed, rows=Rows(rows.batch, rows.uses, kept), w=w)

    def block(self, observed: Observed) -> Block:
        rows = observed.rows
        numbers = self._numbers(rows)
        categories = {factor.text: self.known.of_rows(factor, rows) for factor in self._levelled}
        groups = []
        for group in self.design.groups:
            product = product_of([numbers[factor.text] for factor in group.numeric], plain=bool(group.coded))
            if group.is_coded:
                key = column_codes(group.coded, categories, group.width)
                groups.append(_Columns(product, key, group.width))
            else:
                groups.append(_Columns(product or Numbers(array=np.ones(rows.n))))
        return self._block(observed, groups, numbers)


@dataclass(frozen=True)
class OpenBuilder(_Builder):
    """Builds blocks before the levels are known: each has a column for every level that its own rows have."""

    outlines: tuple[Outline, ...]
    unknown: tuple[Factor, ...]
    """The categories whose levels the design lacks."""

    @cached_property
    def stored_width(self) -> int:
        return len(self.outlines) + len(self.design.responses) + 1

    @property
    def _categories(self) -> Collection[Factor]:
        return [*self._levelled, *self.unknown]

    def block(self, observed: Observed) -> tuple[Block, FoundLevels]:
        rows = observed.rows
        keys = {factor: occurring(self.known.of_rows(factor, rows)[0]) for factor in self._levelled}
        keys.update({factor: occurring(rows.as_categories(factor.node)) for factor in self.unknown})
        found = levels_in({factor: keys[factor] for factor in self.unknown}, rows)
        numbers = self._numbers(rows)
        groups = []
        for outline in self.outlines:
            factors = [numbers[factor.text] for factor in outline.numeric]
            product = product_of(factors, plain=bool(outline.categories))
            if outline.categories:
                key = combined([keys[factor] for factor in outline.categories])
                groups.append(_Columns(product, key, len(key.levels)))
            else:
                groups.append(_Columns(product))
        return self._block(observed, groups, numbers), found


def _matrix(groups: Sequence[_Columns], n: int) -> Array:
    arrays = []
    places = []
    coded = []
    start = 0
    for group in groups:
        values = None if group.numbers is None else group.numbers.array
        if group.key is None:
            arrays.append(values)
            places.append(start)
        else:
            coded.append(CodedColumns(start, group.width, group.key.codes, group.key.levels, values))
        start += group.width
    numeric = SideBySide(tuple(_as_matrices(arrays))) if arrays else np.empty((n, 0))
    return CodedMatrix(numeric, np.array(places, dtype=np.int64), tuple(coded)) if coded else numeric


def _as_matrices(columns: list[Array]) -> Iterator[Floats]:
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


def _exact_columns(groups: Sequence[_Columns]) -> dict[int, ExactColumn]:
    columns = {}
    start = 0
    for group in groups:
        exact = None if group.numbers is None else group.numbers.exact
        if exact is not None:
            columns[start] = exact if group.key is None else ByCode(exact, group.key.codes, group.width)
        start += group.width
    return columns


def _spread(block: Block, kept: Ints, n: int) -> Block:
    """Put the rows of a block at their places among n, with NaN in the others."""

    def spread(array: Array, filler: float) -> Array:
        whole = np.full((n, *array.shape[1:]), filler, dtype=array.dtype, order="F")
        whole[kept] = array
        return whole

    X = block.X
    if isinstance(X, CodedMatrix):
        groups = []
        for group in X.groups:
            values = spread(np.ones(block.n) if group.values is None else group.values, np.nan)
            groups.append(replace(group, codes=spread(group.codes, 0), values=values))
        X = replace(X, numeric=spread(NUMPY.as_float64(X.numeric), np.nan), groups=tuple(groups))
    else:
        X = spread(NUMPY.as_float64(X), np.nan)
    w = None if block.w is None else spread(block.w, 0.0)
    exact = in_rows(block.exact, spread(np.arange(block.n), 0)) if block.n else {}
    y = spread(block.y, np.nan)
    return replace(block, X=X, y=y, w=w, keys={}, kept=None, dropped=0, exact=exact)
