"""What the scikit-learn estimators share: input checks, prediction and scoring."""

from __future__ import annotations

import numbers
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, Unpack, cast

import numpy as np
import scipy
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._api.arguments import Data, Device, Options, check_count, check_flag
from .._api.fit import Fit, record_of
from .._api.inputs import open_data
from .._backends import Block, is_instance
from .._execution.dask_internals import meta_of
from .._execution.threads import available_threads
from .._messages import Message, Part, Remedy
from .._methods.evaluation import residuals
from .._model.linear import LinearModel
from .._reductions.column_stats import column_stats
from .._types import Array, Floats, PerTarget
from ._splits import FoldOptions, Splitter, folds_of


@dataclass(repr=False, eq=False, kw_only=True)
class Estimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear regressor that keeps its `Fit` in ``result_``."""

    fit_intercept: bool = True
    n_jobs: int | None = None
    device: Device = "auto"

    _several_targets = True
    _keeps_single_column = False
    """Whether a y of shape (n, 1) gives results with an axis for the target."""

    @abstractmethod
    def _solve(self, X: Array, y: Array, options: Options) -> Fit:
        """Call the fitting function."""

    def fit(self, X: Array, y: Array, sample_weight: Data = None) -> Self:
        """Fit the model to X of shape (n, p) and y. ``sample_weight`` is a number, or one for each row."""
        X, y, options = self._prepared(X, y, sample_weight)
        with _own_remedies():
            self.result_: Fit = self._solve(X, y, options)
        return self

    def _prepared(self, X: Array, y: Array, weights: Array) -> tuple[Array, Array, Options]:
        options = self._options()
        self.__dict__.pop("result_", None)  # it would not match the new columns, if this fit fails
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = self._features(X, reset=True)
        y = _converted(y, "y")
        if not self._several_targets and len(y.shape) > 1:
            if isinstance(y, np.ndarray) and not np.ma.isMaskedArray(y):
                y = column_or_1d(y, warn=True)
            elif y.shape[1] != 1:
                raise ValueError(f"{type(self).__name__} takes one target, but y has {y.shape[1]}.")
        return X, y, {**options, "weights": _weights(weights, y)}

    def _options(self) -> Options:
        jobs = self.n_jobs
        if isinstance(jobs, numbers.Integral) and jobs < 0:
            jobs = max(available_threads() + 1 + jobs, 1)
        return {
            "intercept": check_flag("fit_intercept", self.fit_intercept),
            "threads": None if jobs is None else check_count("n_jobs", jobs),
            "device": self.device,
        }

    def _features(self, X: Array, reset: bool) -> Array:
        checked = _converted(X, "X")
        if len(checked.shape) != 2:
            raise ValueError(
                f"X must have two dimensions, but its shape is {checked.shape}. Reshape your data with "
                "X.reshape(-1, 1) if it is one column."
            )
        if is_instance(X, "dask.dataframe", "DataFrame"):
            X = meta_of(X)  # scikit-learn finds the names of eager frames only
        validate_data(self, X if hasattr(X, "shape") else checked, reset=reset, skip_check_array=True)
        return checked

    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self.result_

    def _shaped(self, values: Array) -> Array:
        """Drop the last axis of a single target, where scikit-learn does."""
        single = not record_of(self.result_).schema.vector and values.shape[-1] == 1
        return values[..., 0] if single and not self._keeps_single_column else values

    @property
    def coef_(self) -> Floats:
        """The coefficients, of shape (p,) or (k, p). They are read-only."""
        return np.asarray(self._shaped(self._fitted().coef).T)

    @property
    def intercept_(self) -> PerTarget:
        """The constant term: a number, or one for each target."""
        fit = self._fitted()
        return fit.intercept if record_of(fit).estimate.intercept else 0.0

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def predict(self, X: Array) -> Array:
        """Return the fitted values: CuPy for CuPy, lazy for Dask, and NumPy otherwise."""
        record = record_of(self._fitted())
        # scikit-learn checks names that are text, and always matches columns by position.
        by_position = Fit(replace(record, schema=replace(record.schema, named=False)))
        values = by_position.predict(self._features(X, reset=False))
        if isinstance(values, np.ndarray) and not np.isfinite(values).all():
            raise ValueError("X holds NaN, infinity or a value too large to predict from. Impute or drop it.")
        return self._shaped(values)

    def score(self, X: Array, y: Array, sample_weight: Data = None) -> float:
        """Return R², averaged over the targets. It reads the data once, where it is."""
        record = record_of(self._fitted())
        X = self._features(X, reset=False)
        y = _converted(y, "y")
        data = open_data(X, y, {**self._options(), "weights": _weights(sample_weight, y)})
        k = len(record.schema.targets)
        if len(data.schema.targets) != k:
            raise ValueError(f"y has {len(data.schema.targets)} targets, but the model has {k}.")
        with _own_remedies():
            stats = column_stats(
                data.read_once().transformed(partial(_residuals_beside_y, record.estimate.line))
            )
        moments = stats.moments
        # The norms are about the means, and the residuals of new rows need not have a mean of zero.
        residual = np.hypot(stats.norms[:k], np.sqrt(moments.weight) * moments.mean.hi[:k])
        total = stats.norms[k:]
        # As in scikit-learn, a constant target scores 1 if it is met exactly, and else 0.
        unexplained = np.divide(residual, total, out=np.sign(residual), where=total > 0) ** 2
        return float(np.mean(1 - unexplained)) if moments.n > 1 else np.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags


def _residuals_beside_y(model: LinearModel, block: Block) -> Block:
    """Return a block that has the residuals in place of X, so that one pass gives the norms of both."""
    origin = None if block.origin is None else np.r_[np.zeros(block.k), block.origin[block.p :]]
    return Block(X=residuals(model, block), y=block.y, w=block.w, origin=origin, large=block.large)


def _converted(value: Array, name: str) -> Array:
    """Check what scikit-learn can check without copying, moving or unmasking it, and leave the rest."""
    if is_instance(value, "pandas", "DataFrame", "Series"):
        as_it_is = all(dtype.kind in "biuf" for dtype in np.atleast_1d(value.dtypes))
    elif isinstance(value, np.ndarray):
        as_it_is = np.ma.isMaskedArray(value)
    else:
        as_it_is = hasattr(value, "shape") and not scipy.sparse.issparse(value)
    if as_it_is:
        return value
    return check_array(
        value,
        accept_sparse=("csr", "csc"),
        dtype=np.float64 if is_instance(value, "pandas", "DataFrame", "Series") else "numeric",
        ensure_all_finite=False,  # the fit finds such values without a read of its own
        ensure_2d=name == "X",
        input_name=name,
    )


def _weights(weights: Array, y: Array) -> Array:
    if not isinstance(weights, numbers.Real):
        return None if weights is None else _converted(weights, "sample_weight")
    if not isinstance(y.shape[0], int):
        raise TypeError("sample_weight must have a value for each row where the number of rows is unknown.")
    return np.broadcast_to(float(weights), y.shape[0])


@contextmanager
def _own_remedies() -> Iterator[None]:
    """The estimators have no ``missing`` argument to recommend."""
    try:
        yield
    except ValueError as error:
        message = Message(error)
        if Remedy.DROP_MISSING not in message.parts:
            raise
        raise ValueError(message.worded(_for_estimators)) from None


def _for_estimators(part: Part) -> str:
    return "Impute it, or drop such rows." if part is Remedy.DROP_MISSING else str(part)


class ValidatedEstimator(Estimator):
    """An estimator that chooses its alpha by cross-validation."""

    cv: Splitter

    def fit(self, X: Array, y: Array, sample_weight: Data = None, groups: Data = None) -> Self:
        """Choose alpha and refit on all rows. ``groups`` goes to the splitter."""
        X, y, options = self._prepared(X, y, sample_weight)
        folds = folds_of(self.cv, X, y, groups)
        with _own_remedies():
            self.result_ = self._solve(X, y, options, **folds)
        return self

    @abstractmethod
    def _solve(self, X: Array, y: Array, options: Options, **folds: Unpack[FoldOptions]) -> Fit:
        """Call the fitting function."""

    @property
    def alpha_(self) -> float | None:
        """The alpha with the least mean squared error."""
        return cast(float, self._fitted().alpha)

    def _by_falling_alpha(self) -> tuple[Floats, Floats]:
        """Return the candidates and their errors."""
        cv = self._fitted().cv
        assert cv is not None
        order = np.argsort(-cv.candidates, kind="stable")
        return np.asarray(cv.candidates[order]), cv.mse[order]

    @property
    def alphas_(self) -> Floats:
        """The candidates, from the largest down."""
        return self._by_falling_alpha()[0]

    @property
    def mse_path_(self) -> Floats:
        """The mean squared error of each of `alphas_` on each fold."""
        return self._by_falling_alpha()[1]
