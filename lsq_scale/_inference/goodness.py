"""Measures of how well a model fits. Each has a value for every target."""

import numpy as np

from .._model.records import FitRecord
from .._types import Floats


def rss(fit: FitRecord) -> Floats:
    with np.errstate(over="ignore"):
        return fit.estimate.residual_norm**2


def rmse(fit: FitRecord) -> Floats:
    return np.asarray(fit.estimate.residual_norm / np.sqrt(fit.estimate.moments.weight))


def mse(fit: FitRecord) -> Floats:
    with np.errstate(over="ignore"):
        return rmse(fit) ** 2


def r2(fit: FitRecord) -> Floats:
    return 1 - fit.estimate.unexplained()


def r2_within(fit: FitRecord) -> Floats:
    """Return R² of the targets less their fixed effects."""
    return 1 - fit.estimate.changed(centred_norm=None).unexplained()


def adjusted_r2(fit: FitRecord) -> Floats:
    df_total = (fit.effective_rows or fit.n_rows) - fit.estimate.has_constant
    df_resid = fit.df_resid
    return 1 - fit.estimate.unexplained() * (df_total / np.where(df_resid > 0, df_resid, np.nan))


def _deviance(fit: FitRecord) -> Floats:
    """Two-stage least squares maximises no likelihood, so the criteria would mislead."""
    deviance = fit.estimate.deviance()
    return deviance if fit.instruments is None else np.full_like(deviance, np.nan)


def aic(fit: FitRecord) -> Floats:
    return _deviance(fit) + 2 * fit.estimate.parameter_count


def bic(fit: FitRecord) -> Floats:
    return np.asarray(_deviance(fit) + np.log(fit.n_rows) * fit.estimate.parameter_count)
