"""Which fold a row belongs to, and the pass that reduces each fold to its own factor.

A row's fold follows from its label or its position in the input, never from how the rows are cut up.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._backends import Block, backend_of
from ..._model.factor import RFactor
from ..._reductions.cholesky import gram_factor
from ..._reductions.gram import gram_of, merge_grams, screened_gram_of
from ..._reductions.passes import check_width
from ..._reductions.qr import qr_factor_of, screened_qr_factor_of
from ..._sources.dataset import Dataset
from ..._types import Ints

T = TypeVar("T")

MAX_FOLDS = 10_000
_MAX_VALUES = 2**27  # in the factors of all folds together

Assign = Callable[[Block], tuple[list[Any], Ints]]
"""Gives the names of some folds, and for each row of a block an index into them."""


@dataclass(frozen=True)
class Plan:
    """How to cut the rows into parts. With ``forward`` the first part is only ever trained on."""

    count: int | None
    """The folds; None where the rows have labels."""
    split: str
    seed: int

    @property
    def forward(self) -> bool:
        return self.split == "forward"


def reduce_to_parts(data: Dataset, plan: Plan, method: str) -> list[RFactor]:
    """Read the data once, by "gram" or "tsqr", and return the factor of each part, in order."""
    check_width(len(data.schema.names), len(data.schema.targets))
    width = len(data.schema.names) + len(data.schema.targets)
    most = min(max(_MAX_VALUES // width**2, 10), MAX_FOLDS)
    _check_count(plan.count or 0, most)
    assign = _assignment(data, plan)

    def read(first_try: Callable[[Block], T | None], work: Callable[[Block], T | None], merge: Any) -> Any:
        first, then = (_ByFold(assign, reduce, merge, most) for reduce in (first_try, work))
        return data.reduce(then, then.merge, "Folds", offsets=plan.count is not None, first_try=first)

    if method == "gram":
        grams = read(gram_of, screened_gram_of, merge_grams)
        found = {name: gram_factor(grams.pop(name)) for name in list(grams)}
    else:
        found = read(qr_factor_of, screened_qr_factor_of, RFactor.__add__)
    if plan.count is None and len(found) < 2:
        raise ValueError(
            f"folds gives every observation the label {next(iter(found))!r}. It needs two or more."
        )
    if plan.count is not None and len(found) < plan.count + plan.forward:
        raise ValueError(
            f"With folds={plan.count}, a fold has no observation: there are only "
            f"{sum(part.moments.n for part in found.values()):,}, or all of its rows have a missing value or "
            "weight zero. Use fewer folds, or give each row a label."
        )
    try:
        return [found[name] for name in sorted(found)]
    except TypeError:
        if plan.forward:
            raise TypeError(
                'split="forward" needs fold labels that can be sorted: all of one type.'
            ) from None
        return [found[name] for name in sorted(found, key=repr)]


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise ValueError(
            f"folds asks for {count:,} folds or more, and with these columns the limit is {most:,}, since "
            "each fold holds a p × p matrix. Use fewer folds."
        )


def _assignment(data: Dataset, plan: Plan) -> Assign:
    if plan.count is None:
        return _by_label
    count, shuffled = plan.count, plan.split == "shuffle"
    if not shuffled:
        data.require_rereadable(f'split="{plan.split}", which counts the rows first,')
    n = data.source.n_rows if shuffled else data.count_rows()
    if n is not None and 0 < n < count + plan.forward:
        raise ValueError(f"folds={count} is too many for {n:,} rows. Use fewer folds.")
    if shuffled or n is None:
        return partial(_shuffled, count, np.random.SeedSequence(plan.seed).generate_state(1, np.uint64)[0])
    # The sizes are those of scikit-learn's TimeSeriesSplit and KFold.
    if plan.forward:
        return partial(_by_range, n - n // (count + 1) * np.arange(count, 0, -1))
    return partial(_by_range, np.cumsum(n // count + (np.arange(count - 1) < n % count)))


def _by_label(block: Block) -> tuple[list[Any], Ints]:
    import pandas as pd

    codes, names = pd.factorize(block.labels)
    # A block with a missing label holds dates as Python objects, and another block as NumPy's.
    names = pd.Index(names, tupleize_cols=False).tolist()
    return [pd.Timestamp(name).to_datetime64() if isinstance(name, date) else name for name in names], codes


def _by_range(starts: Ints, block: Block) -> tuple[list[Any], Ints]:
    return list(range(len(starts) + 1)), np.searchsorted(starts, block.positions(), side="right")


def _shuffled(count: int, key: np.uint64, block: Block) -> tuple[list[Any], Ints]:
    """Deal each run of ``count`` rows to the folds, from a random first one. Sizes differ by one at most."""
    positions = block.positions()
    runs = positions // count
    first = _mixed(np.arange(runs[0], runs[-1] + 1, dtype=np.uint64), key) % np.uint64(count)
    folds = positions - runs * count + first.astype(np.int64)[runs - runs[0]]
    return list(range(count)), folds - count * (folds >= count)


def _mixed(counter: NDArray[np.uint64], key: np.uint64) -> NDArray[np.uint64]:
    """Return the outputs of the SplitMix64 generator at the given places in its stream."""
    z = counter * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(multiplier)
    return np.asarray(z ^ (z >> np.uint64(31)))


@dataclass(frozen=True)
class _ByFold(Generic[T]):
    """Applies a reduction to each fold's rows of a block. None as soon as the reduction gives None."""

    assign: Assign
    reduce: Callable[[Block], T | None]
    merge_values: Callable[[T, T], T]
    most: int

    def __call__(self, block: Block) -> dict[Hashable, T] | None:
        found: dict[Hashable, T] = {}
        for name, rows in self._groups(block):
            if (value := self.reduce(rows)) is None:
                return None
            self._add(found, name, value)
        return found

    def merge(self, a: dict[Hashable, T], b: dict[Hashable, T]) -> dict[Hashable, T]:
        both = dict(a)
        for name, value in b.items():
            self._add(both, name, value)
        return both

    def _add(self, found: dict[Hashable, T], name: Hashable, value: T) -> None:
        found[name] = self.merge_values(found[name], value) if name in found else value
        _check_count(len(found), self.most)

    def _groups(self, block: Block) -> Iterator[tuple[Hashable, Block]]:
        backend = backend_of(block.X)
        size = next(backend.pieces(block)).n
        for part in block.split(8 * size):
            names, codes = self.assign(part)
            _check_count(len(names) - 1, self.most)
            order = np.argsort(codes.astype(np.uint16), kind="stable")  # a radix sort
            counts = np.bincount(codes)
            ends = np.cumsum(counts)
            for code in np.flatnonzero(counts):
                rows = order[ends[code] - counts[code] : ends[code]]
                if rows[-1] - rows[0] < len(rows):
                    yield names[code], part.rows(int(rows[0]), int(rows[-1]) + 1)
                    continue
                for start in range(0, len(rows), size):
                    yield names[code], backend.select(part, rows[start : start + size])
