"""What the scikit-learn estimators share: their results, prediction and scoring."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._api.arguments import Data, Device, Options, check_count
from .._api.fit import Fit, record_of
from .._api.inputs import open_data, open_matrix
from .._backends import Block, backend_of, is_instance, returned_for
from .._execution.dask_internals import meta_of
from .._execution.threads import available_threads
from .._inference.predictor import Predictor
from .._methods.evaluation import residuals
from .._model.linear import LinearModel
from .._numerics.double import Double, led_by
from .._reductions.column_stats import ColumnStats, column_stats_of
from .._reductions.shift import too_large
from .._types import Array, Floats, PerTarget
from ._inputs import Rows, as_float32, converted, result_dtype, weights_for
from ._parameters import CHECKS
from ._wording import translated


@dataclass(repr=False, eq=False, kw_only=True)
class Estimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear regressor that keeps its `Fit` in ``result_``. ``coef_`` and ``intercept_`` may be changed."""

    fit_intercept: bool = True
    n_jobs: int | None = None
    device: Device = "auto"

    _several_targets = True
    _keeps_single_column = False
    """Whether a y of shape (n, 1) gives results with an axis for the target."""

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn would inspect the signature for each clone, ``get_params`` and ``set_params``."""
        return list(super()._get_param_names())

    # Fitting

    def _rows(self, X: Array, y: Array, weights: Data, reset: bool = True) -> Rows:
        """Check the parameters and the data. With ``reset``, drop the results, in case this fit fails."""
        for name, value in vars(self).items():
            if name in CHECKS:
                CHECKS[name](name, value)
        options = self._options()
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if reset:
            for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
        X = self._features(X, reset)
        y = converted(y, "y")
        if not self._several_targets and len(y.shape) > 1:
            if isinstance(y, np.ndarray) and not np.ma.isMaskedArray(y):
                y = column_or_1d(y, warn=True)
            elif y.shape[1] != 1:
                raise ValueError(f"{type(self).__name__} takes one target, but y has {y.shape[1]}.")
        return Rows(X=X, y=y, options={**options, "weights": weights_for(y, weights)})

    def _options(self) -> Options:
        jobs = self.n_jobs
        if isinstance(jobs, numbers.Integral) and jobs < 0:
            jobs = max(available_threads() + 1 + jobs, 1)
        return {
            "intercept": self.fit_intercept,
            "threads": None if jobs is None else check_count("n_jobs", jobs),
            "device": self.device,
        }

    def _features(self, X: Array, reset: bool) -> Array:
        checked = converted(X, "X")
        if len(checked.shape) != 2:
            raise ValueError(
                f"X must have two dimensions, but its shape is {checked.shape}. Reshape your data with "
                "X.reshape(-1, 1) if it is one column."
            )
        if is_instance(X, "dask.dataframe", "DataFrame"):
            X = meta_of(X)  # scikit-learn finds the names of eager frames only
        validate_data(self, X if hasattr(X, "shape") else checked, reset=reset, skip_check_array=True)
        return checked

    def _keep(self, fit: Fit, dtype: DTypeLike) -> None:
        """Set the results that follow from a fit."""
        self.result_ = fit
        self.coef_, self.intercept_ = self._parameters_of(fit, dtype)

    def _parameters_of(self, fit: Fit, dtype: DTypeLike) -> tuple[Floats, PerTarget]:
        coef = np.array(fit.coef.T, dtype=dtype)
        if coef.ndim == 2 and len(coef) == 1 and not self._keeps_single_column:
            coef = coef[0]
        if not record_of(fit).estimate.intercept:
            return coef, 0.0
        return coef, np.array(fit.intercept, dtype=dtype)[()]

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if "result_" in state and "coef_" not in state:  # Release 0.1.0 kept the fit alone.
            self._keep(self.result_, np.float64)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    # Predicting

    def _predictor(self) -> Predictor:
        """Use the fit's own model, which has the digits at any origin, unless the user has changed it."""
        check_is_fitted(self)
        coef = self.coef_.toarray() if hasattr(self.coef_, "toarray") else np.asarray(self.coef_)
        if hasattr(self, "result_") and coef.dtype.kind == "f":
            fitted, intercept = self._parameters_of(self.result_, coef.dtype)
            if np.array_equal(coef, fitted) and np.array_equal(self.intercept_, intercept):
                return Predictor.of(record_of(self.result_))
        slopes = np.atleast_2d(coef).T
        level = np.broadcast_to(self.intercept_, slopes.shape[1])
        model = LinearModel(shift=np.zeros(sum(slopes.shape)), coef=Double.of(led_by(level, slopes)))
        return Predictor(model=model, basis=None, exactly=False)

    def _new_rows(self, X: Array, model: LinearModel) -> Array:
        X = self._features(X, reset=False)
        if X.shape[1] != model.p:
            raise ValueError(f"X has {X.shape[1]:,} features, but coef_ has {model.p:,}.")
        return X

    def predict(self, X: Array) -> Array:
        """Return the fitted values: CuPy for CuPy, lazy for Dask, and NumPy otherwise."""
        predictor = self._predictor()
        X = self._new_rows(X, predictor.model)
        data = open_matrix(X, {"threads": self._options()["threads"]})
        values = returned_for(X, data.map(predictor, predictor.width, "Predicting"))
        if isinstance(values, np.ndarray) and not np.isfinite(values).all():
            raise ValueError("X holds NaN, infinity or a value too large to predict from. Impute or drop it.")
        if result_dtype(self.coef_) is np.float32 and result_dtype(X) is np.float32:
            values = as_float32(values)
        return values[:, 0] if np.ndim(self.coef_) == 1 else values

    def score(self, X: Array, y: Array, sample_weight: Data = None) -> float:
        """Return R², averaged over the targets. It reads the data once, where it is."""
        predictor = self._predictor()
        X = self._new_rows(X, predictor.model)
        y = converted(y, "y")
        data = open_data(X, y, {**self._options(), "weights": weights_for(y, sample_weight)})
        k = predictor.width
        if len(data.schema.targets) != k:
            raise ValueError(f"y has {len(data.schema.targets)} targets, but the model has {k}.")
        with translated():
            stats = data.read_once().reduce(
                partial(_finite_residual_stats, predictor),
                ColumnStats.__add__,
                "Scoring",
                first_try=partial(_residual_stats, predictor),
            )
        moments = stats.moments
        if not (np.isfinite(stats.norms).all() and moments.weight < np.inf):
            raise too_large()
        # The norms are about the means, and the residuals of new rows need not have a mean of zero.
        residual = np.hypot(stats.norms[:k], np.sqrt(moments.weight) * moments.mean.hi[:k])
        return float(r_squared(residual, stats.norms[k:])) if moments.n > 1 else np.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags


def r_squared(residual: Floats, total: Floats) -> Floats:
    """Return R² from the norms of the residuals and of y about its mean, averaged over the last axis."""
    # As in scikit-learn, a constant target scores 1 if it is met exactly, and else 0.
    unexplained = np.divide(residual, total, out=np.sign(residual), where=total > 0) ** 2
    return np.asarray(np.mean(1 - unexplained, axis=-1))


def _residual_stats(predictor: Predictor, block: Block) -> ColumnStats | None:
    """None if a row is no observation. A value of X that is not finite shows in its residual."""
    total = None
    for span in block.split(max(backend_of(block).piece_values // block.k, 1)):
        stats = column_stats_of(_residuals_beside_y(predictor, span))
        if stats is None:
            return None
        total = stats if total is None else total + stats
    return total


def _finite_residual_stats(predictor: Predictor, block: Block) -> ColumnStats:
    stats = _residual_stats(predictor, block)
    if stats is None:
        raise too_large()
    return stats


def _residuals_beside_y(predictor: Predictor, block: Block) -> Block:
    """Return a block that has the residuals in place of X, so that one pass gives the norms of both."""
    origin = None if block.origin is None else np.r_[np.zeros(block.k), block.origin[block.p :]]
    r = residuals(predictor.model, block, exactly=predictor.exactly)
    return Block(X=r, y=block.y, w=block.w, origin=origin, large=block.large)
