"""From scikit-learn's splitters to fold labels, which one read of the data can serve."""

import numbers
from collections.abc import Iterable
from typing import TypeAlias, TypedDict

import numpy as np
from sklearn.model_selection import check_cv

from .._api.arguments import Data, check_count
from .._api.cross_validation.arguments import Split
from .._backends import is_instance
from .._methods.cross_validation.folds import MAX_FOLDS
from .._types import Array, Ints

Splitter: TypeAlias = object
"""scikit-learn's ``cv``: None, a count of folds, a splitter, or an iterable of (train, test) rows."""


class FoldOptions(TypedDict, total=False):
    folds: int | Ints
    split: Split


def folds_of(cv: Splitter, X: Array, y: Array, groups: Data) -> FoldOptions:
    """Translate scikit-learn's ``cv`` to ``folds`` and ``split``."""
    n = X.shape[0] if isinstance(X.shape[0], int) else None
    if cv is None or isinstance(cv, numbers.Integral):
        count = 5 if cv is None else check_count("cv", cv, least=2)
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        if n is not None and n < count:
            raise ValueError(f"cv={count} asks for more folds than there are rows: n_samples={n}.")
        return {"folds": count, "split": "contiguous"}
    if n is None:
        raise ValueError("A splitter needs the number of rows, which is unknown here. Pass a number as cv.")
    on_host = isinstance(y, np.ndarray) or is_instance(y, "pandas", "DataFrame", "Series")
    splitter = check_cv(cv)
    arguments = (np.arange(n)[:, None], y if on_host else None, groups)
    count = splitter.get_n_splits(*arguments)
    if count > MAX_FOLDS:
        raise ValueError(f"cv gives {count:,} folds, and the limit is {MAX_FOLDS:,}. Use fewer folds.")
    options = _as_labels(splitter.split(*arguments), n)
    if options is None:
        raise _not_a_partition(cv)
    return options


def _as_labels(splits: Iterable[tuple[Ints, Ints]], n: int) -> FoldOptions | None:
    """Label each row by the split that tests it, counting from 1. None if labels cannot say the same."""
    rows = np.arange(n)
    labels = np.zeros(n, dtype=np.int64)
    complementary = True  # each split trains on all rows that it does not test
    forward = True  # each trains on the first one's rows, and on all that were tested before
    initial = None
    for label, (train_rows, test_rows) in enumerate(splits, 1):
        train = np.bincount(rows[train_rows], minlength=n)
        test = np.bincount(rows[test_rows], minlength=n)
        if initial is None:
            initial = train.clip(max=1)
        complementary &= bool((train + test == 1).all())
        forward &= bool((train == initial + (labels > 0)).all() and (train + test).max() == 1)
        if labels[test > 0].any() or not (complementary or forward):
            return None
        labels[test > 0] = label
    if complementary and labels.all():
        return {"folds": labels}
    if forward and initial is not None and (initial + labels).all():
        return {"folds": labels, "split": "forward"}
    return None


def _not_a_partition(cv: Splitter) -> ValueError:
    return ValueError(
        f"cv (a {type(cv).__name__}) must hold out each row once and train on the rest, as KFold does, or on "
        "all earlier rows, as a plain TimeSeriesSplit does. For other splits, use GridSearchCV."
    )
