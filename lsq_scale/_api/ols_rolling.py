"""A fit for the window that ends at each row."""

from __future__ import annotations

import datetime
import numbers
import re
import warnings
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from .._messages import Keyword, Message
from .._methods.rolling.chunk import Rolling
from .._methods.rolling.fit import table_of
from .._methods.rolling.series import TIME
from .._methods.rolling.windows import Window
from .._model.fits import FitsRecord, Windows
from .._sources.dataset import Dataset
from .arguments import Data, Options, check_count, check_number, fitting
from .by import By, Results, model_of
from .fits import Fits
from .inputs import open_data

GivenWindow = int | str | datetime.timedelta | np.timedelta64 | None

_AMBIGUOUS = re.compile(r"[-+\d\s.,]*(M|generic time units)?\s*")


@fitting
def ols_rolling(
    X: Data,
    y: Data = None,
    /,
    *,
    window: GivenWindow,
    by: Data = None,
    time: Data = None,
    min_rows: int | None = None,
    forgetting: float = 1.0,
    **options: Unpack[Options],
) -> Fits:
    """Fit the window of rows that ends at each row, as a loop over `ols` would, in one read.

    No row is ever subtracted from a sum, so a large value leaves no trace once it has left the window. The
    time for each row does not grow with the window. A row with a missing value keeps its place, in the
    windows and in the result, and is no observation. The fits are made on the CPU.

    Parameters
    ----------
    X, y
        As in `ols`.
    window : int, duration or None
        A count of rows; or a duration such as "30D" or "90min", for the rows whose ``time`` is less than that
        before the last one's; or None, for all the rows so far.
    by : array, frame, str or list of str, optional
        Keep each window within a group, as in `ols_by`. The groups' rows may be mixed.
    time : array or str, optional
        Dates, durations or, beside a count of rows, numbers. Within a group they must never go back.
    min_rows : int, optional
        The observations that a window needs for a fit. By default a counted window must be full of them, and
        any other needs one for each parameter.
    forgetting : float, default 1
        λ, above 0 and up to 1: a row counts λ^age times, for its age in rows. The standard errors are then
        those of `RecursiveLeastSquares`.

    Returns
    -------
    Fits
        One for each row, in their order. It is NaN for a window with too few observations, and for what a
        window does not determine. For Dask data, its arrays are lazy.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> fits = lsq.ols_rolling([1, 2, 3, 4, 5], [1, 2, 3, 6, 9], window=3)
    >>> print(fits.coef[:, 0], fits.n_rows)
    [nan nan  1.  2.  3.] [1 2 3 3 3]
    """
    opened = open_rolling(X, y, window, by, time, min_rows, forgetting, options)
    data = opened.data
    rolling = opened.rolling
    table, dropped = table_of(data, opened.by.keys, rolling)
    record = FitsRecord(
        schema=data.schema,
        n_dropped=dropped,
        device="cpu",
        passes=data.passes,
        weights_name=None if options.get("weights") is None else data.column_names.get("weights", ""),
        intercept=data.intercept,
        **vars(Results.of(table, rolling.model)),
        key_names=opened.by.names,
        keys_are_columns=opened.by.are_columns,
        cov_type="classical" if rolling.forgetting == 1 else "forgetting",
        windows=Windows(
            positions=table[:, -2].astype(np.int64), window=_in_words(window), forgetting=rolling.forgetting
        ),
    )
    return Fits(record)


@dataclass(frozen=True)
class OpenedRolling:
    data: Dataset
    by: By
    rolling: Rolling


def open_rolling(
    X: Data,
    y: Data,
    window: GivenWindow,
    by: Data,
    time: Data,
    min_rows: int | None,
    forgetting: float,
    options: Options,
) -> OpenedRolling:
    """Check the arguments of `ols_rolling`, and open its data."""
    length = _checked_window(window)
    forgetting = check_number("forgetting", forgetting, most=1.0)
    if not forgetting:
        raise ValueError(Message(Keyword("forgetting"), " must be above 0."))
    if min_rows is not None:
        min_rows = check_count("min_rows", min_rows)
    if time is None and isinstance(length, np.timedelta64):
        raise ValueError(
            Message("A duration as the ", Keyword("window"), " needs each row's ", Keyword("time"), ".")
        )
    if time is not None and not hasattr(time, "__getitem__"):
        raise TypeError(f"time must be a date or a number for each row, or a column name, not {time!r}.")
    if options.get("device") == "cuda":
        raise ValueError(
            Message("Rolling fits are made on the CPU. Leave out ", Keyword("device", "cuda"), ".")
        )
    groups = By.of(by, formula=isinstance(X, str))
    data = open_data(X, y, options, {**groups.labels, **({} if time is None else {TIME: time})})
    model = model_of(data)
    if isinstance(length, int):
        if length < model.q:
            raise ValueError(
                Message(
                    f"The model has {model.q} parameters, which a ",
                    Keyword("window"),
                    f" of {length} cannot determine.",
                )
            )
        if min_rows is not None and min_rows > length:
            raise ValueError(
                Message(Keyword("min_rows"), f" is {min_rows:,}, but a window has {length:,} rows.")
            )
    least = min_rows or (length if isinstance(length, int) else model.q)
    return OpenedRolling(
        data=data,
        by=groups,
        rolling=Rolling(model=model, window=length, min_rows=least, forgetting=forgetting),
    )


def _is_count(window: object) -> bool:
    # NumPy's durations are registered as integers.
    return isinstance(window, numbers.Number) and not isinstance(window, np.timedelta64)


def _checked_window(window: object) -> Window:
    if window is None:
        return None
    if _is_count(window):
        return check_count("window", window)
    import pandas as pd

    wanted = f' must be a count of rows, a duration of fixed length such as "30D", or None, not {window!r}.'
    if not isinstance(window, str | datetime.timedelta | np.timedelta64):
        raise TypeError(Message(Keyword("window"), wanted))
    # pandas would take a number without a unit for nanoseconds, and some releases "3M" for minutes.
    if _AMBIGUOUS.fullmatch(str(window)):
        raise ValueError(Message(Keyword("window"), wanted))
    try:
        with warnings.catch_warnings(action="ignore"):  # of spellings such as "30d"
            duration: np.timedelta64 = pd.Timedelta(window).to_timedelta64()
    except (ValueError, OverflowError):
        raise ValueError(Message(Keyword("window"), wanted)) from None
    if not duration > np.timedelta64(0, "s"):
        raise ValueError(Message(Keyword("window"), f" must be longer than zero, not {window!r}."))
    return duration


def _in_words(window: GivenWindow) -> str:
    if window is None:
        return "all earlier rows"
    return f"windows of {window:,} rows" if _is_count(window) else f"windows of {window}"
