"""From scikit-learn's splitters to fold labels, which one read of the data can serve."""

import numbers
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._api.arguments import check_count
from .._backends import is_instance
from .._methods.cross_validation.folds import MAX_FOLDS


def folds_of(cv: Any, X: Any, y: Any, groups: Any) -> dict[str, Any]:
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
    splitter, rows = check_cv(cv), np.arange(n)
    given = rows[:, None], y if on_host else None, groups
    if (count := splitter.get_n_splits(*given)) > MAX_FOLDS:
        raise ValueError(f"cv gives {count:,} folds, and the limit is {MAX_FOLDS:,}. Use fewer folds.")
    labels, complements, forward, first = np.zeros(n, dtype=np.int64), True, True, None
    for label, pair in enumerate(splitter.split(*given), 1):
        train, test = (np.bincount(rows[part], minlength=n) for part in pair)
        first = train.clip(max=1) if first is None else first
        complements &= bool((train + test == 1).all())
        forward &= bool((train == first + (labels > 0)).all() and (train + test).max() == 1)
        if labels[test > 0].any() or not (complements or forward):
            raise _not_a_partition(cv)
        labels[test > 0] = label
    if complements and labels.all():
        return {"folds": labels}
    if forward and first is not None and (first + labels).all():
        return {"folds": labels, "split": "forward"}
    raise _not_a_partition(cv)


def _not_a_partition(cv: Any) -> ValueError:
    return ValueError(
        f"cv (a {type(cv).__name__}) must hold out each row once and train on the rest, as KFold does, or on "
        "all earlier rows, as a plain TimeSeriesSplit does. For other splits, use GridSearchCV."
    )
