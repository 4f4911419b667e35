"""Cutting the arguments of a fit into tasks that hold the same rows of each."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from ..._backends import backend_of, is_instance
from ..._execution.dask import unique_name
from ..._execution.dask_internals import Shuffle, frame_graph, last_shuffles, meta_of
from ..._types import Array
from ..beside import LETTERS
from ..operands import check_shape, operand

NUMERIC = (*LETTERS, "y", "weights")
"""The arguments that hold numbers. Any others are keys."""


@dataclass(frozen=True)
class Chunked:
    """X, a table, y, the weights or a key, as bands of rows."""

    what: str
    bands: list[list[Any]]
    """The keys of each band's chunks, from left to right. Empty for data that is not in Dask."""
    lengths: tuple[int, ...] | None
    """The rows in each band, where they are known."""
    empty: Any
    """An array or frame with the same columns and no rows."""
    data: Any = None
    """The argument itself, if it is not in Dask."""
    shuffles: frozenset[Shuffle] = frozenset()
    """Those that decide the order of its rows."""


def unwrapped(data: Any) -> Any:
    return data.data if is_instance(data, "xarray", "DataArray") else data


def chunked(arguments: Mapping[str, Any], optimize: bool) -> tuple[HighLevelGraph, list[Chunked]]:
    """Return one graph for all the arguments, and the bands of each."""
    arguments = {what: unwrapped(data) for what, data in arguments.items()}
    frames = {what: data for what, data in arguments.items() if is_frame(data)}
    graphs: list[Any] = []
    found = {}
    if frames:
        graph, partitions = frame_graph(list(frames.values()), optimize)
        graphs.append(HighLevelGraph.from_collections(unique_name("lsq-frames"), graph))
        for (what, frame), keys in zip(frames.items(), partitions, strict=True):
            found[what] = Chunked(what, [[key] for key in keys], None, meta_of(frame))
    for what, data in arguments.items():
        if isinstance(data, da.Array):
            graphs.append(data.__dask_graph__())
            found[what] = _array(what, data)
        elif what not in frames:
            found[what] = _in_memory(what, data)
    whole = HighLevelGraph.merge(*graphs)
    shuffles = last_shuffles(whole, [list(chain(*found[what].bands)) for what in arguments])
    return whole, [replace(found[what], shuffles=own) for what, own in zip(arguments, shuffles, strict=True)]


def is_frame(data: Any) -> bool:
    return is_instance(data, "dask.dataframe", "DataFrame", "Series")


def _array(what: str, array: Any) -> Chunked:
    check_shape(what, array.shape)
    columns = array.shape[1:]
    if np.isnan(columns).any():
        columns = array.blocks[0].compute_chunk_sizes().shape[1:]
    keys = array.__dask_keys__()
    bands = keys if array.ndim == 2 else [[key] for key in keys]
    lengths = None if np.isnan(array.shape[0]) else tuple(map(int, array.chunks[0]))
    # The declared type is left out: only the real chunks are believed.
    return Chunked(what, bands, lengths, np.empty((0, *columns)))


def _in_memory(what: str, data: Any) -> Chunked:
    if is_dask_collection(data):
        raise TypeError(f"{what} must be a Dask array, frame or series, not {type(data).__name__}.")
    rows = operand(what, data).shape[0] if what in NUMERIC else length(data)
    data = readable(data)
    empty = np.empty((0, *np.shape(data[:1])[1:])) if isinstance(data, list | tuple) else cut(data, 0, 0)
    return Chunked(what, [], (rows,), empty, data)


def no_rows(like: Any, width: int) -> Array:
    """Return an empty float64 matrix of the kind that work on such a chunk gives."""
    return (backend_of(like).xp if is_instance(like, "cupy", "ndarray") else np).empty((0, width))


def length(chunk: Any) -> int:
    return int(chunk.shape[0]) if hasattr(chunk, "shape") else len(chunk)


def cut(chunk: Any, start: int, stop: int) -> Any:
    """Return some rows by position, as a view where the type has them."""
    if start == 0 and stop == length(chunk) > 0:
        return chunk
    if is_instance(chunk, "pandas", "DataFrame", "Series"):
        return chunk.iloc[start:stop]
    return chunk[start:stop, ...] if hasattr(chunk, "__array_namespace__") else chunk[start:stop]


@dataclass(frozen=True)
class Plan:
    """One task for each band of the first Dask argument, which therefore never moves between workers."""

    pieces: list[Any]
    """For each task, a list by argument of the bands, or parts of bands, that make up its rows."""
    tasks: dict[Any, Any]
    """The tasks that cut those parts."""
    lengths: tuple[int, ...] | None
    paired: bool
    """Whether the bands were paired off one for one. If their lengths are unknown, that is a guess."""


def can_pair(arguments: Sequence[Chunked]) -> bool:
    """Tell whether the bands of the arguments may match one for one."""
    known = {each.lengths for each in arguments} - {None}
    return all(each.bands for each in arguments) and (
        len({len(each.bands) for each in arguments}) == 1 and len(known) <= 1
    )


def whole_bands(each: Chunked) -> list[Any]:
    return [List(*map(TaskRef, band)) for band in each.bands]


def plan(arguments: Sequence[Chunked]) -> Plan:
    """Match the rows. Unless the bands can be paired, the lengths of all must be known and add up alike."""
    lead = next(each for each in arguments if each.bands)
    tasks: dict[Any, Any] = {}
    if paired := can_pair(arguments):
        columns = [[[band] for band in whole_bands(each)] for each in arguments]
    else:
        bounds = [0, *accumulate(lead.lengths or ())]
        columns = [_recut(each, bounds, tasks) for each in arguments]
    pieces = [List(*(List(*parts) for parts in row)) for row in zip(*columns, strict=True)]
    return Plan(pieces, tasks, lead.lengths, paired)


def _recut(each: Chunked, bounds: list[int], tasks: dict[Any, Any]) -> list[list[Any]]:
    """Return, for each pair of bounds, the parts of an argument's bands that lie between them."""
    name = unique_name("lsq-rows")

    def stored(make: Any, *arguments: Any) -> Any:
        key = (name, len(tasks))
        tasks[key] = make(key, *arguments)
        return TaskRef(key)

    if isinstance(each.data, np.ndarray | list | tuple) or is_instance(
        each.data, "pandas", "DataFrame", "Series"
    ):
        # Each task gets its own rows, so a cluster is sent them once, and no worker holds them all.
        return [[List(DataNode(None, cut(each.data, *span)))] for span in pairwise(bounds)]
    # Slicing any other kind may read or copy it, so that is left to tasks.
    bands = whole_bands(each) if each.bands else [List(stored(DataNode, each.data))]
    parts: list[list[Any]] = [[] for _ in bounds[1:]]
    spans = pairwise([0, *accumulate(each.lengths or ())])
    for band, (start, stop) in zip(bands, spans, strict=True):
        at = min(bisect_right(bounds, start), len(parts)) - 1
        while True:
            low, high = max(start, bounds[at]) - start, min(stop, bounds[at + 1]) - start
            call = (_checked_rows, each.what, band, stop - start, low, high)
            # A part of a chunk is cut where the chunk is, so that only the part moves.
            apart = each.bands and high - low < stop - start
            parts[at].append(stored(Task, *call) if apart else Task(None, *call))
            at += 1
            if stop <= bounds[at]:
                break
    return parts


def _checked_rows(what: str, band: list[Any], expected: int, start: int, stop: int) -> list[Any]:
    check_length(what, band_length(what, band), expected)
    return [cut(readable(chunk), start, stop) for chunk in band]


def check_length(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(
            f"A chunk of {what} has {found:,} rows where {expected:,} were expected, so the rows cannot be "
            "matched. Call .compute_chunk_sizes() if its declared chunks are wrong, or .persist() if it "
            "changes between reads."
        )


def band_length(what: str, band: list[Any]) -> int:
    if len(lengths := set(map(length, band))) > 1:
        raise ValueError(f"Chunks that lie side by side in {what} differ in length: {sorted(lengths)}.")
    return lengths.pop()


def readable(chunk: Any) -> Any:
    """Return a sparse chunk in a format whose rows can be sliced, and any other as it is."""
    if is_instance(chunk, "sparse", "SparseArray"):
        return chunk.asformat("coo").to_scipy_sparse().tocsr() if chunk.ndim == 2 else chunk.todense()
    return chunk.tocsr() if is_instance(chunk, "scipy.sparse", "sparray", "spmatrix") else chunk
