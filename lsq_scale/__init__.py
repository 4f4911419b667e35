"""Linear least squares on data of any size: one read at the hardware's speed, with the right digits."""

from . import _startup  # noqa: F401  (before anything that takes time to import)
from ._api.compare import compare
from ._api.cross_validation.functions import lasso_cv, ols_cv, ridge_cv
from ._api.descent import gradient_descent
from ._api.fit import Fit
from ._api.fits import Fits
from ._api.iv import iv
from ._api.lasso import lasso
from ._api.load import load
from ._api.lstsq import lstsq
from ._api.ols import ols
from ._api.ols_by import ols_by
from ._api.ols_rolling import ols_rolling
from ._api.polynomial import polyfit, polyfit_cv
from ._api.public import publish as _publish
from ._api.recursive import RecursiveLeastSquares
from ._api.ridge import ridge
from ._api.summary import Summary, summarize
from ._api.tsqr import tsqr
from ._errors import AccuracyWarning, ConvergenceWarning, RankWarning
from ._model.cross_validation import CrossValidation
from ._model.results import Diagnostics, Finding, HypothesisTest

__version__ = "0.1.0"

_publish(
    __name__, Fit, Fits, Summary, RecursiveLeastSquares, CrossValidation, Diagnostics, Finding, HypothesisTest
)

__all__ = [
    "AccuracyWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "Diagnostics",
    "Fit",
    "Fits",
    "HypothesisTest",
    "RankWarning",
    "RecursiveLeastSquares",
    "Summary",
    "compare",
    "gradient_descent",
    "iv",
    "lasso",
    "lasso_cv",
    "load",
    "lstsq",
    "ols",
    "ols_by",
    "ols_cv",
    "ols_rolling",
    "polyfit",
    "polyfit_cv",
    "ridge",
    "ridge_cv",
    "summarize",
    "tsqr",
]
