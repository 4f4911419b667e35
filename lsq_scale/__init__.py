"""Linear least squares on data of any size: one read at the hardware's speed, with the right digits."""

from ._api.fit import Fit
from ._api.ols import ols
from ._api.ridge import ridge
from ._api.storage.container import load
from ._api.summary import Summary, summarize
from ._errors import AccuracyWarning, ConvergenceWarning, RankWarning

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "ConvergenceWarning",
    "Fit",
    "RankWarning",
    "Summary",
    "load",
    "ols",
    "ridge",
    "summarize",
]
