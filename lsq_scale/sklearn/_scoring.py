"""``scoring`` for the alphas of ridge. Squared errors need no rows; any other scorer gets them."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias, cast

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import _safe_indexing  # public, despite its name

from .._api.arguments import Data
from .._backends import backend_of, is_instance
from .._inference.predictor import Predictor
from .._methods.cross_validation.folds import Plan
from .._methods.cross_validation.ridge import RidgeValidation, of_folds
from .._methods.cross_validation.search import Search
from .._methods.cross_validation.training import pooled
from .._model.linear import LinearModel
from .._model.moments import Moments
from .._numerics.double import Double, led_by
from .._solvers.paths import RidgePath
from .._solvers.solution import AssessedSolution
from .._types import Array, Floats, Ints
from ._base import Estimator, r_squared
from ._inputs import Rows, converted, is_on_host, on_host, weights_for
from ._splits import Batch
from ._validated import routing_enabled

Scorer: TypeAlias = Callable[..., float]
Scoring: TypeAlias = str | Scorer | None

_SQUARED_ERROR = "neg_mean_squared_error"


def scorer_for(scoring: Scoring) -> Scorer:
    """Return the scorer. The default takes the weights of the fit without being asked to."""
    if scoring is None:
        default = get_scorer("r2")
        return cast(Scorer, default.set_score_request(sample_weight=True) if routing_enabled() else default)
    if not (callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())):
        raise ValueError(
            f"scoring must be None, a callable or one of sklearn.metrics.get_scorer_names(), not {scoring!r}."
        )
    scorer: Scorer = get_scorer(scoring)
    return scorer


def best_of(scores: Floats) -> Ints:
    """Return the first of the best candidates, along the first axis."""
    if np.isnan(scores).all(axis=0).any():
        raise ValueError(
            "The score of every alpha is NaN, as R² is on one row. Choose another scoring or cv."
        )
    return np.asarray(np.nanargmax(scores, axis=0))


class RowScorer:
    """A scorer with its keywords, for any of the rows."""

    def __init__(self, scoring: Scoring, rows: Rows, keywords: Mapping[str, Data]) -> None:
        self._scorer = scorer_for(scoring)
        self._n = rows.y.shape[0]
        self._keywords: dict[str, Array] = dict(keywords)
        if "sample_weight" in keywords:
            self._keywords["sample_weight"] = on_host(weights_for(rows.y, keywords["sample_weight"]))
        if keywords and not routing_enabled() and not _takes_weights(self._scorer):
            warnings.warn(
                f"The scoring {scoring} takes no sample_weight, so its scores are unweighted.", stacklevel=2
            )
            self._keywords = {}

    def __call__(self, model: BaseEstimator, X: Array, y: Array, chosen: Ints | None = None) -> float:
        keywords = dict(self._keywords)
        for name, value in keywords.items():
            if chosen is not None and np.shape(value)[:1] == (self._n,):
                keywords[name] = _safe_indexing(value, chosen)
        return float(self._scorer(model, X, y, **keywords))

    def of_predictions(self, predictions: Floats, y: Floats, per_target: bool) -> Floats:
        """Score predictions of shape (n, k, c). Return shape (c, k) for each target, or else (c, 1)."""
        model = Predictions()
        if per_target:
            return np.array(
                [[self(model, *pair) for pair in zip(each, y.T, strict=True)] for each in predictions.T]
            )
        return np.array([[self(model, each.T.reshape(y.shape), y)] for each in predictions.T])


def _takes_weights(scorer: Scorer) -> bool:
    # One of scikit-learn's scorers passes the weights on to its metric.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


class Predictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Stands for a model whose predictions are known: it is given them in place of X."""

    def predict(self, X: Floats) -> Floats:
        return X


class Candidate(Estimator):
    """One alpha's model for one training set, as a scorer sees it."""

    def __init__(self, alpha: float, slopes: Floats, centre: Double) -> None:
        """The line passes through the centre of ``[X y]``."""
        self.alpha = alpha
        self.slopes = slopes
        self.centre = centre
        level = centre.lo[len(slopes) :] - centre.lo[: len(slopes)] @ slopes
        self.linear = LinearModel(shift=centre.hi, coef=Double.of(led_by(level, slopes)))
        self.coef_ = slopes[:, 0] if slopes.shape[1] == 1 else slopes.T
        self.intercept_ = self.linear.intercept().hi.squeeze()[()]

    def _predictor(self) -> Predictor:
        return Predictor(model=self.linear, basis=None, exactly=False)

    def _features(self, X: Array, reset: bool) -> Array:
        """The columns are those of the training rows, so their names need no check."""
        return converted(X, "X")


class SplitScores:
    """The score and the error of each candidate on each split."""

    def __init__(self, scoring: Scoring, rows: Rows, keywords: Mapping[str, Data]) -> None:
        self._scoring = scoring
        self._rows = rows
        self._scorer = None if scoring in (None, "r2", _SQUARED_ERROR) else RowScorer(scoring, rows, keywords)
        self._errors: list[Floats] = []
        self._scores: list[Floats] = []

    def add(self, batch: Batch, alphas: Floats | None) -> tuple[RidgeValidation, Floats]:
        """Score some splits. Without alphas, they choose the grid too. Return what refits, and the alphas."""
        if self._scorer is None and isinstance(batch.splits, Plan):
            validation = RidgeValidation.of(
                batch.data, batch.splits, "auto", standardize=False, alphas=alphas
            )
        else:
            folds = batch.folds()
            validation = of_folds(batch.data, folds, "auto", standardize=False)
        if alphas is None:
            alphas = validation.search(None).alphas
        errors = validation.errors(alphas)
        validation.warn()
        self._errors.append(pooled(errors))
        if self._scorer is None:
            assert validation.spreads is not None
            spreads = validation.spreads()
            self._scores.append(np.where(np.isnan(spreads[:, 0]), np.nan, r_squared(errors, spreads)))
        else:
            for trained, test in zip(folds.training, batch.tests, strict=True):
                self._scores.append(self._scored(self._scorer, trained, alphas, test)[:, None])
        return validation, alphas

    def _scored(self, scorer: RowScorer, trained: AssessedSolution, alphas: Floats, test: Ints) -> Floats:
        X = _taken(self._rows.X, test)
        y = _taken(self._rows.y, test)
        path = RidgePath(trained, standardize=False)(alphas)
        models = _candidates(alphas, path, trained.factor.moments, trained.scaled.intercept)
        return np.array([scorer(model, X, y, test) for model in models])

    def errors(self) -> Floats:
        """Return the root mean squared errors, of shape (c, splits)."""
        return np.hstack(self._errors)

    def means(self) -> Floats:
        """Return each candidate's mean score. Where R² is not defined, the default is the squared error."""
        scores = np.hstack(self._scores).mean(axis=1)
        if self._scoring == _SQUARED_ERROR or (self._scoring is None and np.isnan(scores).all()):
            return np.asarray(-np.mean(self.errors() ** 2, axis=1))
        return np.asarray(scores)


def left_out_residuals(validation: RidgeValidation, alphas: Floats, n: int) -> Floats:
    """Return √w times each row's residual when it is left out, of shape (n, k, c)."""
    assert validation.residuals is not None
    positions, values = validation.residuals(alphas)
    residuals = np.zeros((n, values.shape[2], len(alphas)))
    residuals[positions] = values.mT
    return residuals


def left_out_predictions(validation: RidgeValidation, found: Search, rows: Rows, y: Floats) -> Floats:
    """Return each row's prediction when it is left out, of shape (n, k, c)."""
    residuals = left_out_residuals(validation, found.alphas, len(y))
    weights = rows.host_weights()
    if weights is None:
        return np.asarray(y.reshape(len(y), -1, 1) - residuals)
    residuals /= np.sqrt(np.where(weights, weights, 1.0))[:, None, None]
    predictions = y.reshape(len(y), -1, 1) - residuals
    # A row of weight zero is left out of the fit to all rows already.
    unused = np.flatnonzero(weights == 0)
    if len(unused):
        X = _taken(rows.X, unused)
        estimate = validation.refit(float(found.alphas[found.best[0]]))
        models = _candidates(found.alphas, found.path, estimate.moments, estimate.intercept)
        for c, model in enumerate(models):
            predictions[unused, :, c] = model.predict(X).reshape(len(unused), -1)
    return np.asarray(predictions)


def _candidates(alphas: Floats, path: Floats, moments: Moments, intercept: bool) -> Iterator[Candidate]:
    centre = moments.mean if intercept else Double.of(np.zeros(len(moments.mean.hi)))
    for alpha, slopes in zip(alphas.tolist(), path, strict=True):
        yield Candidate(alpha=alpha, slopes=slopes, centre=centre)


def _taken(values: Array, chosen: Ints) -> Array:
    """Return some rows on the host, where scikit-learn's metrics work."""
    if is_on_host(values):
        return _safe_indexing(values, chosen)
    if is_instance(values, "dask.array", "Array"):  # Dask's indexing gives CuPy an index on the host.
        return values.map_blocks(on_host, meta=np.empty((0,) * values.ndim, values.dtype))[chosen].compute()
    backend = backend_of(values)
    return backend.to_host(backend.take(values, backend.from_host(chosen, values)))
