"""Ridge regression."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from .._api.arguments import Data
from .._api.cross_validation.arguments import with_scores
from .._api.fit import Fit
from .._api.records import fit_record
from .._api.ridge import ridge
from .._methods.cross_validation.ridge import RidgeValidation
from .._types import Array, Floats
from ._base import Estimator
from ._inputs import Rows, on_host, result_dtype
from ._parameters import Seed, candidates
from ._scoring import (
    RowScorer,
    Scoring,
    SplitScores,
    best_of,
    left_out_predictions,
    left_out_residuals,
    scorer_for,
)
from ._splits import Splits
from ._validated import Metadata, ValidatedEstimator
from ._wording import translated


@dataclass(repr=False, eq=False)
class Ridge(Estimator):
    """Ridge regression, by `lsq_scale.ridge`: minimise Σw·r² + α‖b‖².

    Parameters
    ----------
    alpha : float or array, default 1.0
        α, or one for each target.
    positive : bool, default False
        Allow no negative coefficient.
    solver, copy_X, max_iter, tol, random_state
        Without effect. ``solver_`` names the method that ran.

    Examples
    --------
    >>> from lsq_scale.sklearn import Ridge
    >>> Ridge(alpha=2.0).fit([[1], [2], [3]], [2, 4, 6]).coef_
    array([1.])
    """

    alpha: float | Iterable[float] = 1.0
    _: KW_ONLY
    positive: bool = False
    solver: str = "auto"
    copy_X: bool = True
    max_iter: int | None = None
    tol: float | None = 1e-4
    random_state: Seed = None

    def fit(self, X: Array, y: Array, sample_weight: Data = None) -> Self:
        """Fit the model to X of shape (n, p) and y. ``sample_weight`` is a number, or one for each row."""
        rows = self._rows(X, y, sample_weight)
        alpha = self._alpha(1 if len(rows.y.shape) == 1 else rows.y.shape[1])
        with translated():
            fit = ridge(rows.X, rows.y, alpha, bounds=(0, None) if self.positive else None, **rows.options)
        self._keep(fit, result_dtype(rows.X))
        return self

    def _alpha(self, targets: int) -> float | Floats:
        if not hasattr(self.alpha, "__len__"):
            return self.alpha  # type: ignore[return-value]
        each = candidates("alpha", np.ravel(on_host(self.alpha)))
        if len(each) not in (1, targets):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {len(each)} != {targets}"
            )
        return float(each[0]) if len(each) == 1 else each

    def _keep(self, fit: Fit, dtype: DTypeLike) -> None:
        super()._keep(fit, dtype)
        self.solver_ = fit.method
        self.n_iter_ = fit.passes if fit.method == "conjugate-gradient" else 1


@dataclass(repr=False, eq=False)
class RidgeCV(ValidatedEstimator):
    """`Ridge` with the alpha that scores best on held-out rows, as by `lsq_scale.ridge_cv`.

    Parameters
    ----------
    alphas : float, sequence of float or None, default (0.1, 1.0, 10.0)
        The candidates. None gives a grid that is extended until it holds the least squared error.
    cv : int, splitter or iterable of splits, optional
        By default each row is left out in turn, in closed form.
    scoring : str or callable, optional
        By default the negated mean squared error without ``cv``, and R² with it.
    store_cv_results : bool, default False
        Without ``cv``: keep in ``cv_results_`` each row's weighted squared error under each alpha or, with
        ``scoring``, its prediction.
    alpha_per_target : bool, default False
        Without ``cv``: choose an alpha for each target.
    gcv_mode
        Without effect.

    Examples
    --------
    >>> from lsq_scale.sklearn import RidgeCV
    >>> RidgeCV([0.1, 10, 1000]).fit([[1], [2], [3], [4], [5], [6]], [3, 1, 4, 6, 2, 7]).alpha_
    10.0
    """

    alphas: float | Iterable[float] | None = (0.1, 1.0, 10.0)
    _: KW_ONLY
    scoring: Scoring = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def fit(self, X: Array, y: Array, sample_weight: Data = None, **params: Data) -> Self:
        """Choose alpha, and refit on all rows. Further keywords go to the splitter and the scorer."""
        metadata = self._routed(sample_weight, params)
        rows = self._rows(X, y, sample_weight)
        alphas = None if self.alphas is None else candidates("alphas", self.alphas)
        with translated():
            if self.cv is None:
                self._leave_one_out(rows, alphas, metadata)
            else:
                self._validate(rows, alphas, metadata)
        return self

    def _leave_one_out(self, rows: Rows, alphas: Floats | None, metadata: Metadata) -> None:
        scorer = None if self.scoring is None else RowScorer(self.scoring, rows, metadata.score)
        if rows.n == 1:
            raise ValueError("Leaving one row out needs at least two rows, but n_samples=1.")
        data = rows.open()
        per_target = self.alpha_per_target and len(data.schema.targets) > 1
        results = None
        with data.blas_limited():
            validation = RidgeValidation.of(data, None, "auto", standardize=False, alphas=alphas)
            found = validation.search(alphas, per_target)
            scores = -found.errors[:, 0]
            if scorer is not None:
                y = np.asarray(on_host(rows.y), dtype=np.float64)
                results = left_out_predictions(validation, found, rows, y)
                scores = scorer.of_predictions(results, y, per_target)
            elif self.store_cv_results:
                results = left_out_residuals(validation, found.alphas, data.count_rows()) ** 2
            best = best_of(scores)
            alpha = found.alphas[best] if per_target else float(found.alphas[best[0]])
            record = fit_record(validation.refit(alpha), data, alpha=alpha)
        errors = found.errors if per_target else found.errors[..., 0]
        dtype = result_dtype(rows.X)
        self._keep(Fit(with_scores(record, found.alphas, found.path, errors, best)), dtype)

        score = scores[best, np.arange(len(best))]
        if scorer is None:  # scikit-learn takes the mean of w·r² over all rows
            score = -(score**2) * record.estimate.moments.weight / (rows.n or record.n_rows)
        self.best_score_ = score if per_target else float(score[0])
        if self.store_cv_results and results is not None:
            self.cv_results_ = (results[:, 0] if data.schema.vector else results).astype(dtype)

    def _validate(self, rows: Rows, alphas: Floats | None, metadata: Metadata) -> None:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(
                    f"cv!=None and {name}=True are incompatible: it needs each row left out in turn."
                )
        scores = SplitScores(self.scoring, rows, metadata.score)
        splits = Splits(self.cv, rows, metadata.split)
        with splits.blas_limited():
            for batch in splits.batches():
                validation, alphas = scores.add(batch, alphas)
            assert alphas is not None
            means = scores.means()
            best = int(best_of(means))
            alpha = float(alphas[best])
            record = fit_record(validation.refit(alpha), batch.data, alpha=alpha)
            path = validation.path(alphas)
        self._keep(Fit(with_scores(record, alphas, path, scores.errors(), best)), result_dtype(rows.X))
        self.best_score_ = float(means[best])

    def _keep(self, fit: Fit, dtype: DTypeLike) -> None:
        super()._keep(fit, dtype)
        self.best_score_ = -float(self.mse_path_.mean(axis=1).min())

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn where the further keywords of ``fit`` go: to the splitter and the scorer."""
        to_score = MethodMapping().add(caller="fit", callee="score")
        return super().get_metadata_routing().add(scorer=scorer_for(self.scoring), method_mapping=to_score)
