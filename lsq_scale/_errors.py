"""The warnings, and the parts of messages that several layers share."""

import importlib
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import FrameType, ModuleType


class RankWarning(UserWarning):
    """Some columns depend on others, so their coefficients are not identified."""


class ConvergenceWarning(UserWarning):
    """An iterative method or a search stopped before it reached the best answer."""


class AccuracyWarning(UserWarning):
    """The result may have fewer than 11 correct digits."""


TRANSLATION: ContextVar[Callable[[str, type[Warning]], Warning] | None] = ContextVar(
    "translation", default=None
)
"""Set by a front end that has its own words and categories. Unlike a filter, it affects one thread alone."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the caller's line, however deep in the package it arises."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "lsq_scale":
        frame = frame.f_back
        level += 1
    translate = TRANSLATION.get()
    warnings.warn(category(message) if translate is None else translate(message, category), stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        other = ', or "lsq_scale[cuda12]" for a CUDA 12 driver' if extra == "cuda13" else ""
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f'Install it with: pip install "lsq_scale[{extra}]"{other}'
        ) from error


def listing(names: Sequence[str], most: int = 12) -> str:
    """Quote names for a message, and count those that do not fit."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def correct_digits(error: float) -> int:
    """Return the decimal digits that a relative error leaves."""
    return int(max(-math.log10(error), 0.0))


def constant_columns(names: Sequence[str], intercept: bool) -> str:
    return f"These columns are {'constant' if intercept else 'all zero'}, and get 0: {listing(names)}."


def coefficient_too_large() -> ValueError:
    return ValueError("A coefficient exceeds 1e308. Measure X in a smaller unit, or y in a larger one.")
