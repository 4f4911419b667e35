"""Recursive least squares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from .._backends import is_instance
from .._errors import listing
from .._execution.merge import merge_all
from .._methods.recursive.fit import Uncertainty, solve_memory
from .._methods.recursive.state import RecursiveState, memory_of, plain_memory_of
from .._model.covariance import Covariance, classical
from .._model.estimate import Estimate
from .._model.factor import check_width
from .._model.records import FitRecord, merged_device
from .._model.schema import Schema
from .._numerics.blas_threads import serial_blas
from .._public import public
from .._reductions.shift import too_large
from .._sources.dataset import Dataset
from .._storage.pickles import DOCUMENT, State, from_state, to_state
from .._storage.recursive import RecursiveRecord, SeenRows
from .._types import Array
from .arguments import Data, check_flag, check_number
from .buffer import Buffer
from .fit import Fit
from .inputs import open_data


@dataclass(frozen=True, kw_only=True)
class _State:
    schema: Schema
    buffer: Buffer
    """The rows that came after those of ``memory``."""
    memory: RecursiveState
    device: str

    @staticmethod
    def restored(seen: SeenRows) -> _State:
        buffer = Buffer.restored(len(seen.schema.names), len(seen.schema.targets), seen.buffered)
        return _State(schema=seen.schema, buffer=buffer, memory=seen.memory, device=seen.device)

    def saved(self) -> SeenRows:
        buffered = self.buffer.saved()
        return SeenRows(schema=self.schema, device=self.device, memory=self.memory, buffered=buffered)


@public
class RecursiveLeastSquares:
    """Least squares on rows as they arrive: minimise Σ λ^age·w·(y - intercept - x·b)² + α‖b‖².

    A row's age is the number of observations that came after it. The state is a triangular factor, updated by
    orthogonal transformations, so it does not drift and needs no initial guess. It takes p² memory and about
    p² operations for each row. It can be pickled, but not shared between threads.

    Parameters
    ----------
    forgetting : float, default 1.0
        λ, above 0 and at most 1. It applies for each row, however the rows are grouped into updates.
    alpha : float, default 0.0
        The strength of the penalty, as in `ridge`. It does not decay.
    intercept : bool, default True
        Fit a constant term. It is never penalised.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> model = lsq.RecursiveLeastSquares()
    >>> for area, price in zip([50, 60, 70, 80, 90, 100], [150, 180, 210, 240, 265, 290]):
    ...     _ = model.update(area, price)
    >>> fit = model.result()
    >>> print(f"{fit.coef[0]:.10f} {fit.intercept:.10f}")
    2.8142857143 11.4285714286
    """

    def __init__(self, forgetting: float = 1.0, alpha: float = 0.0, intercept: bool = True) -> None:
        self._forgetting = check_number("forgetting", forgetting, most=1.0)
        if self._forgetting == 0:
            raise ValueError("forgetting must be above 0, not 0. With 1 nothing is forgotten.")
        self._alpha = check_number("alpha", alpha)
        self._intercept = check_flag("intercept", intercept)
        self._state: _State | None = None
        self._dropped = 0

    @property
    def forgetting(self) -> float:
        """λ, by which each new row multiplies the weights of those before it."""
        return self._forgetting

    @property
    def alpha(self) -> float:
        """The strength of the penalty."""
        return self._alpha

    @property
    def intercept(self) -> bool:
        """Whether a constant term is fitted."""
        return self._intercept

    @property
    def n_rows(self) -> int:
        """The observations so far, forgotten ones included."""
        return 0 if self._state is None else self._state.memory.n + self._state.buffer.n

    def update(
        self, X: Data, y: Data, weights: Data = None, *, missing: Literal["raise", "drop"] | None = None
    ) -> Self:
        """Add a row, or a block of rows with the oldest first. If it raises, the model is as it was.

        Parameters
        ----------
        X, y
            Arrays or frames, as in `ols`. Beside a scalar y, a one-dimensional X is one row; otherwise it is
            one column. So one row with several targets has the shapes (1, p) and (1, k).
        weights : array or float, optional
            A weight for each row. A row of weight zero is no observation, and does not age the others.
        missing : {"raise", "drop"}, optional
            What to do with a row that holds NaN or null; by default, raise.

        Returns
        -------
        RecursiveLeastSquares
            The model itself.

        Examples
        --------
        >>> import lsq_scale as lsq
        >>> lsq.RecursiveLeastSquares().update([[1, 0], [0, 1]], [2, 3]).update([1, 1], 5).n_rows
        3
        """
        state = self._state
        if state is not None and missing in (None, "raise", "drop"):
            if state.buffer.full:
                state = self._flushed(state, None)
                self._state = state
            if state.buffer.take(X, y, weights):
                return self
        data = self._open(X, y, weights, missing)
        newer = self._read(data)
        if newer is not None and state is not None:
            device = merged_device(state.device, data.log.device)
            self._state = replace(self._flushed(state, newer), device=device)
        elif newer is not None:
            buffer = Buffer(len(data.schema.names), len(data.schema.targets))
            memory = _checked(newer)
            self._state = _State(schema=data.schema, buffer=buffer, memory=memory, device=data.log.device)
        self._dropped += data.log.n_dropped
        return self

    def result(self) -> Fit:
        """Return the fit to the rows so far. It costs about p³ operations, and leaves the model as it is.

        Under forgetting, `rss`, `mse` and `r2` use the faded weights. The standard errors are those of this
        estimator where the true coefficients do not move, and `df_resid` counts the rows that are in effect
        remembered, about (1 + λ)/(1 - λ). `aic` and `bic` are NaN.
        """
        state = self._state
        if state is None:
            raise ValueError("The model has no rows yet. Call update first.")
        with serial_blas():
            memory = self._merged(state, None)
            estimate, faded = solve_memory(memory, self._intercept, state.schema.names, self._alpha)
        covariance = classical(estimate) if faded is None else _covariance(estimate, faded)
        record = FitRecord(
            schema=state.schema,
            n_dropped=self._dropped,
            device=state.device,
            passes=1,
            estimate=estimate,
            covariance=covariance,
            alpha=self._alpha or None,
            effective_rows=None if faded is None else faded.rows,
            weights_name="" if faded is not None and faded.weighted else None,
        )
        return Fit(record)

    def __getstate__(self) -> State:
        record = RecursiveRecord(
            forgetting=self._forgetting,
            alpha=self._alpha,
            intercept=self._intercept,
            n_dropped=self._dropped,
            seen=None if self._state is None else self._state.saved(),
        )
        # A user or a subclass may have added attributes.
        own = vars(RecursiveLeastSquares())
        added = {name: value for name, value in vars(self).items() if name not in own}
        return {**added, **to_state(record)}

    def __setstate__(self, state: State) -> None:
        record = from_state(state, RecursiveRecord)
        vars(self).update({name: value for name, value in state.items() if name != DOCUMENT})
        self._forgetting = record.forgetting
        self._alpha = record.alpha
        self._intercept = record.intercept
        self._dropped = record.n_dropped
        self._state = None if record.seen is None else _State.restored(record.seen)

    def __repr__(self) -> str:
        settings = f"forgetting={self._forgetting!r}, alpha={self._alpha!r}, intercept={self._intercept!r}"
        return f"<RecursiveLeastSquares({settings}) after {self.n_rows:,} rows>"

    def _open(self, X: Data, y: Data, weights: Data, missing: Literal["raise", "drop"] | None) -> Dataset:
        if isinstance(X, str) or y is None:
            raise TypeError("update takes X and y as arrays or frames, not a formula or an iterator.")
        if _is_scalar(y):
            X = _as_row(X)
            y = _with_first_axis(y)
            if _is_scalar(weights):
                weights = _with_first_axis(weights)
        data = open_data(X, y, {"weights": weights, "intercept": self._intercept, "missing": missing})
        check_width(len(data.schema.names))
        if self._state is not None:
            _check_columns(self._state.schema, data.schema)
        return replace(data.read_once(), is_batch=True)

    def _read(self, data: Dataset) -> RecursiveState | None:
        first_try = plain_memory_of if self._forgetting == 1 else None
        try:
            return data.reduce(
                partial(memory_of, self._forgetting), RecursiveState.__add__, "QR", first_try=first_try
            )
        except ValueError:
            if data.log.passes:  # the read came to its end, and found no observation
                return None
            raise

    def _merged(self, state: _State, newer: RecursiveState | None) -> RecursiveState:
        """Return the memory of all rows: the old ones, those in the buffer, and any newer ones."""
        with serial_blas(), np.errstate(all="ignore"):
            buffered = memory_of(self._forgetting, state.buffer.block()) if state.buffer.n else None
            merged = merge_all((state.memory, buffered, newer), RecursiveState.__add__)
        return _checked(merged or state.memory)

    def _flushed(self, state: _State, newer: RecursiveState | None) -> _State:
        """Move the buffer's rows, and any newer ones, into the memory."""
        flushed = replace(state, memory=self._merged(state, newer))
        state.buffer.clear()
        return flushed


def _covariance(estimate: Estimate, faded: Uncertainty) -> Covariance | None:
    """Return the covariance under forgetting; None under a penalty."""
    if faded.cov_factor is None or faded.scale is None:
        return None
    df = faded.rows - estimate.model_df
    return Covariance(kind="forgetting", cov_factor=faded.cov_factor[None], scale=faded.scale, df=df)


def _checked(memory: RecursiveState) -> RecursiveState:
    if not (np.isfinite(memory.factor.R).all() and memory.factor.moments.weight < np.inf):
        raise too_large()
    return memory


def _is_scalar(value: Data) -> bool:
    return (
        np.isscalar(value)
        or getattr(value, "shape", None) == ()
        or is_instance(value, "pandas.api.typing", "NAType")
    )


def _with_first_axis(value: Array) -> Data:
    """Give a scalar, or an array of any backend, a first axis."""
    if is_instance(value, "pandas.api.typing", "NAType"):
        return [np.nan]
    return value[None, ...] if hasattr(value, "shape") and not np.isscalar(value) else [value]


def _as_row(X: Array) -> Data:
    """Return the X that goes with a scalar y, as a matrix of one row."""
    if is_instance(X, "pandas", "Series"):
        return X.to_frame().T.infer_objects()
    if isinstance(X, list | tuple | range):
        return X if len(X) and not _is_scalar(X[0]) else [X]
    if _is_scalar(X):
        return _with_first_axis(X)
    if is_instance(X, "polars", "Series") or is_instance(X, "pyarrow", "Array", "ChunkedArray"):
        X = np.asarray(X)
    return _with_first_axis(X) if len(getattr(X, "shape", ())) == 1 else X


def _check_columns(ours: Schema, theirs: Schema) -> None:
    if len(theirs.names) != len(ours.names):
        raise ValueError(
            f"X has {len(theirs.names)} columns, but the model has {len(ours.names)}. A one-dimensional X is "
            "one row beside a scalar y, and otherwise one column."
        )
    if len(theirs.targets) != len(ours.targets):
        raise ValueError(f"y has {len(theirs.targets)} targets, but the model has {len(ours.targets)}.")
    if ours.named and theirs.named and ours.names != theirs.names:
        raise ValueError(
            f"X has the columns {listing(theirs.names)}, but the model has {listing(ours.names)}. "
            "Select those, in that order."
        )
    if len(ours.targets) > 1 and ours.targets != theirs.targets and set(ours.targets) == set(theirs.targets):
        raise ValueError(f"y has its columns in another order than the model's, {listing(ours.targets)}.")
