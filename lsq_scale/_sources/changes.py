"""Which data can change between two reads, and how a dataset finds out that it has."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self

import numpy as np

from .._backends import Block, is_instance
from .._model.factor import RFactor
from .operands import is_column

_OF_MEMORY = ("__dlpack__", "__cuda_array_interface__", "__array_namespace__", "__arrow_c_stream__", "nnz")
"""Attributes of arrays, tables and sparse matrices that hold their values."""


def changed_data(evidence: str = "its values, or the way in which they pair up, differ") -> ValueError:
    return ValueError(
        f"The data changed between two reads: {evidence}. It must give the same rows each time. Let nothing "
        "write to it during the fit, and seed what is random. Or collect a query first, or with Dask "
        ".persist() the data."
    )


def read_only_once(purpose: str, remedy: str = "") -> ValueError:
    return ValueError(
        f"{purpose} needs a second read of the data, and a stream, a scanner or an iterator can be read "
        f"only once. Pass arrays, frames, a query, a dataset, a Dask collection or files instead.{remedy}"
    )


def is_stored(data: Any) -> bool:
    """Tell whether an argument is mapped from a file, or read when it is sliced, as Zarr and HDF5 are."""
    if isinstance(data, np.ndarray):
        return is_stored(data.base)
    if isinstance(data, memoryview):
        return is_stored(data.obj)
    if isinstance(data, mmap.mmap):
        return True
    if isinstance(data, Mapping):
        return any(map(is_stored, data.values()))
    if not hasattr(type(data), "__getitem__"):
        return False
    if is_instance(data, "pandas", "DataFrame"):  # over a map, it is one matrix
        return bool(data.shape[1]) and is_stored(data.iloc[:, 0])
    if is_instance(data, "pandas", "Series"):
        return isinstance(data.dtype, np.dtype) and is_stored(data.to_numpy())
    return hasattr(data, "shape") and not is_column(data) and not any(hasattr(data, n) for n in _OF_MEMORY)


class Sums(Protocol):
    """What some rows add to a checksum."""

    def __add__(self, other: Self) -> Self: ...


class Checksum(Protocol):
    """Remembers what the first pass saw, and raises `changed_data` where a later one sees anything else."""

    def reduction(self, gives_factor: bool) -> Callable[[Block], Sums] | None:
        """Return what the next pass is to compute of each screened block beside its own work, if anything."""

    def compare(self, found: Any) -> None:
        """Take the sum of that over all blocks."""

    def compare_factor(self, factor: RFactor) -> None:
        """Take the factor that a pass has given."""
