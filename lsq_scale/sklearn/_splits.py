"""From scikit-learn's splitters to the factors of their training and test rows."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import check_cv

from .._api.arguments import Data, check_count
from .._api.inputs import open_data
from .._methods.cross_validation.folds import Plan, max_folds
from .._methods.cross_validation.training import Change, Folds
from .._methods.direct import accurate_factor
from .._model.factor import RFactor
from .._solvers.ols import least_squares
from .._sources.dataset import Dataset
from .._types import Floats, Ints
from ._inputs import Rows, is_on_host

Splitter: TypeAlias = object
"""scikit-learn's ``cv``: None, a count of folds, a splitter, or an iterable of (train, test) rows."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """As many splits as memory allows, which is usually all."""

    data: Dataset
    """All the rows."""
    splits: Plan | Folds
    """How to cut them, if one read serves; or else the factors."""
    tests: Iterable[Ints]
    """The test rows of each split."""

    def folds(self) -> Folds:
        return self.splits if isinstance(self.splits, Folds) else Folds.of(self.data, self.splits, "auto")


@dataclass(frozen=True, kw_only=True)
class _Labels:
    """The split that tests each row, counting from 1."""

    labels: Ints
    count: int
    forward: bool


class Splits:
    """Splits that hold out each row once take one read for all. Any others take two reads each."""

    def __init__(self, cv: Splitter, rows: Rows, metadata: Mapping[str, Data]) -> None:
        self._rows = rows
        self._metadata = metadata
        self._count = None
        if cv is None or isinstance(cv, numbers.Integral):
            self._count = 5 if cv is None else check_count("cv", cv, least=2)
            if rows.n is not None and rows.n < self._count:
                raise ValueError(
                    f"cv={self._count} asks for more folds than there are rows: n_samples={rows.n}."
                )
        self._splitter = check_cv(cv)
        self._data = rows.open()

    def batches(self) -> Iterator[Batch]:
        rows = self._rows
        most = max_folds(self._data)
        if self._count is not None and self._count <= most:
            plan = Plan(count=self._count, split="contiguous", seed=0)
            yield Batch(data=self._data, splits=plan, tests=(test for _, test in self._splits()))
            return
        found = _as_labels(self._splits(), self._row_count(), most)
        if found is None:
            yield from self._one_by_one(most)
            return
        if not np.bincount(found.labels, rows.host_weights())[int(not found.forward) :].all():
            raise _empty_split()
        yield Batch(
            data=open_data(rows.X, rows.y, rows.options, {"folds": found.labels}),
            splits=Plan(count=None, split="forward" if found.forward else "contiguous", seed=0),
            tests=(np.flatnonzero(found.labels == 1 + i) for i in range(found.count)),
        )

    def blas_limited(self) -> AbstractContextManager[None]:
        return self._data.blas_limited()

    def _row_count(self) -> int:
        if self._rows.n is None:
            raise ValueError("A splitter or a scorer needs the number of rows, which is unknown here.")
        return self._rows.n

    def _splits(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield the numbers of the training and the test rows. The splitter sees only data on the host."""
        rows = self._rows
        index = np.arange(self._row_count())
        X = rows.X if is_on_host(rows.X) else index[:, None]
        for train, test in self._splitter.split(X, rows.y if is_on_host(rows.y) else None, **self._metadata):
            if not (np.size(train) and np.size(test)):
                raise _empty_split()
            yield index[train], index[test]

    def _one_by_one(self, most: int) -> Iterator[Batch]:
        intercept = self._data.intercept
        whole = least_squares(accurate_factor(self._data, "auto"), intercept)
        weights = self._rows.host_weights()
        splits = self._splits()
        while True:
            some = list(islice(splits, most))
            if not some:
                return
            read = partial(self._factors, some, weights)
            training, held_out = read(lambda data: data)
            solutions = [least_squares(factor, intercept) for factor in training]
            folds = Folds(whole=whole, training=solutions, held_out=held_out, reread=read)
            yield Batch(data=self._data, splits=folds, tests=[test for _, test in some])

    def _factors(
        self, splits: list[tuple[Ints, Ints]], weights: Floats | None, change: Change
    ) -> tuple[list[RFactor], list[RFactor]]:
        training = [self._factor(train, weights, change) for train, _ in splits]
        return training, [self._factor(test, weights, change) for _, test in splits]

    def _factor(self, chosen: Ints, weights: Floats | None, change: Change) -> RFactor:
        """Reduce some rows where they lie. A row that is chosen twice gets twice its weight."""
        rows = self._rows
        counts = np.bincount(chosen, minlength=self._row_count()) * (1.0 if weights is None else weights)
        if not counts.any():
            raise _empty_split()
        data = open_data(rows.X, rows.y, {**rows.options, "weights": counts})
        factor = accurate_factor(change(data), "auto")
        self._data.log.passes += data.passes
        return factor


def _as_labels(splits: Iterable[tuple[Ints, Ints]], n: int, most: int) -> _Labels | None:
    """None if labels cannot say what the splits do, or there are too many."""
    labels = np.zeros(n, dtype=np.int64)
    complementary = True  # each split trains on all rows that it does not test
    forward = True  # each trains on the first one's rows, and on all that were tested before
    initial = None
    for label, (train_rows, test_rows) in enumerate(splits, 1):
        train = np.bincount(train_rows, minlength=n)
        test = np.bincount(test_rows, minlength=n)
        if initial is None:
            initial = train.clip(max=1)
        complementary &= bool((train + test == 1).all())
        forward &= bool((train == initial + (labels > 0)).all() and (train + test).max() == 1)
        if labels[test > 0].any() or not (complementary or forward) or label >= most:
            return None
        labels[test > 0] = label
    if initial is None:
        raise ValueError("cv gives no splits. A generator of splits can be used only once: pass a list.")
    if complementary and labels.all():
        return _Labels(labels=labels, count=label, forward=False)
    if forward and (initial + labels).all():
        return _Labels(labels=labels, count=label, forward=True)
    return None


def _empty_split() -> ValueError:
    return ValueError("A split of cv has no training rows or no test rows, or only rows of weight zero.")
