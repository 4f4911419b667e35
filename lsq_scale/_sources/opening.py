"""Choosing the source for arrays and frames."""

from collections.abc import Callable, Mapping
from typing import Any

from .._backends import is_instance
from .arrays import ArraySource
from .base import Source

Opener = Callable[[Any, Any, Any, Mapping[str, Any]], Source | None]
"""Takes X, y, the weights and the labels of the keys, and returns None unless they are of its kind."""


def _in_dask(X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Source | None:
    if not any(map(_is_lazy, (X, y, weights, *keys.values()))):
        return None
    from .dask.source import DaskSource

    return DaskSource(X, y, weights, keys)


def _is_lazy(data: Any) -> bool:
    if is_instance(data, "xarray", "DataArray"):
        return data.chunks is not None
    return hasattr(data, "__dask_graph__")


SOURCES: list[Opener] = [_in_dask]
"""The first that takes the arguments is used. What none takes is read as arrays."""


def open_arrays(X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Source:
    sources = (opener(X, y, weights, keys) for opener in SOURCES)
    return next(filter(None, sources), None) or ArraySource(X, y, weights, keys)
