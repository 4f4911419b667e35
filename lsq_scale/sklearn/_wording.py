"""The library's errors and warnings, in the words and the categories of scikit-learn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from scipy.linalg import LinAlgWarning
from sklearn import exceptions

from .. import _errors
from .._messages import Keyword, Message, Part, Remedy


class ConvergenceWarning(_errors.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A filter for either package's category catches it."""


class RankWarning(_errors.RankWarning, LinAlgWarning):  # type: ignore[misc]
    """scikit-learn reports an ill-conditioned problem by SciPy's category."""


class AccuracyWarning(_errors.AccuracyWarning, LinAlgWarning):  # type: ignore[misc]
    """As `RankWarning`."""


_CATEGORIES: dict[type[Warning], type[Warning]] = {
    _errors.ConvergenceWarning: ConvergenceWarning,
    _errors.RankWarning: RankWarning,
    _errors.AccuracyWarning: AccuracyWarning,
}

_PARAMETERS = {"max_epochs": "max_iter", "folds": "cv"}

_ADVICE: dict[Part, str] = {
    Remedy.DROP_MISSING: "Impute it, or drop such rows.",
    Remedy.DIRECT_METHOD: "LinearRegression or Ridge",
    Remedy.DESCENT: "SGDRegressor",
    Remedy.RIDGE: "Ridge",
}


@contextmanager
def translated() -> Iterator[None]:
    token = _errors.TRANSLATION.set(_warning)
    try:
        yield
    except ValueError as error:
        text = Message(error).worded(_reworded)
        if text == str(error):
            raise
        raise ValueError(text) from None
    finally:
        _errors.TRANSLATION.reset(token)


def _warning(message: str, category: type[Warning]) -> Warning:
    return _CATEGORIES.get(category, category)(Message(message).worded(_reworded))


def _reworded(part: Part) -> str:
    if isinstance(part, Keyword) and part.name in _PARAMETERS:
        return str(replace(part, name=_PARAMETERS[part.name]))
    return _ADVICE.get(part, str(part))
