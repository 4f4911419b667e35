"""Choosing the source for arrays and frames."""

from collections.abc import Callable, Mapping
from typing import Any

from .._backends import is_instance
from .arrays import ArraySource
from .base import Source
from .beside import Parts, arguments_of, joined_operand
from .changes import is_stored
from .indexes import check_indexes

Opener = Callable[[Any, Any, Any, Mapping[str, Any]], Source | None]
"""Takes X, y, the weights and the labels of the keys, and returns None unless they are of its kind."""


def _in_dask(X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Source | None:
    if not any(map(is_lazy, (*arguments_of(X).values(), y, weights, *keys.values()))):
        return None
    from .dask.source import DaskSource

    return DaskSource(X, y, weights, keys)


def is_lazy(data: Any) -> bool:
    if is_instance(data, "xarray", "DataArray"):
        return data.chunks is not None
    return hasattr(data, "__dask_graph__")


SOURCES: list[Opener] = [_in_dask]
"""The first that takes the arguments is used. What none takes is read as arrays."""


def open_arrays(X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Source:
    sources = (opener(X, y, weights, keys) for opener in SOURCES)
    return next(filter(None, sources), None) or paired_arrays(X, y, weights, keys)


def paired_arrays(X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> ArraySource:
    """Open arrays and frames whose rows pair by position, unless their indexes say otherwise."""
    parts = arguments_of(X)
    source = ArraySource(joined_operand(parts) if isinstance(X, Parts) else X, y, weights, keys)
    source.may_change = any(map(is_stored, (parts, y, weights, keys)))
    if hasattr(y, "iloc") or weights is not None or keys or len(parts) > 1:
        check_indexes({**parts, "y": y, "weights": weights, **keys})
    return source
