"""All that we use of Dask beyond its documented interface. Each function has a test that fails if it changes.

Importing this module does not import Dask.
"""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import TYPE_CHECKING, Any, Literal

from .._backends import is_instance

if TYPE_CHECKING:
    from dask.highlevelgraph import HighLevelGraph

_configuring = threading.RLock()  # Dask's settings are shared: two threads would restore each other's

_SHUFFLE = re.compile(r"(disk|simple|task|p2p)shuffle-|hashjoinp2p-|broadcastjoin-")
"""In the name of the tasks that give the partitions of a shuffle or a join."""


def meta_of(collection: Any) -> Any:
    """Return the empty array or frame that declares a collection's type and columns."""
    return collection._meta


def held_chunks(array: Any) -> list[Any] | None:
    """Return the chunks of a Dask array whose graph holds them, as after a local ``persist``; else None."""
    from dask.task_spec import DataNode

    chunks = []
    for layer in array.__dask_graph__().layers.values():
        if not layer.is_materialized():
            return None
        for node in layer.values():
            chunk = node.value if isinstance(node, DataNode) else node
            if not hasattr(chunk, "shape"):  # a task, or a future, which is computed anew if its worker dies
                return None
            chunks.append(chunk)
    return chunks


def held_partition(graph: Mapping[Any, Any], key: Hashable) -> Any:
    """Return the pandas frame that a graph holds for a key, or that it picks columns of; else None."""
    from dask.task_spec import Alias, DataNode, List, Task

    node = graph[key]
    is_projection = isinstance(node, Task) and node.func is getitem and isinstance(node.args[1], list | List)
    if (is_projection or isinstance(node, Alias)) and len(node.dependencies) == 1:
        (source,) = node.dependencies
        return None if source == key else held_partition(graph, source)  # a future refers to itself
    value = node.value if isinstance(node, DataNode) else node
    return value if is_instance(value, "pandas", "DataFrame") else None


def frame_graph(frames: Sequence[Any], optimize: bool = True) -> tuple[dict[Any, Any], list[list[Any]]]:
    """Return one graph for some Dask frames, and the keys of the partitions of each.

    Optimised one by one, columns of one table would be read separately, and cut into different partitions.
    """
    from dask import config
    from dask.base import collections_to_expr

    # Tuning would join partitions, and a prediction could then not be assigned to its frame.
    with _configuring, config.set({"optimization.tune.active": False}):
        whole = collections_to_expr(frames)
        plan: Any = whole.optimize() if optimize else whole.lower_completely()
    return plan.__dask_graph__(), plan.__dask_keys__()


@dataclass(frozen=True)
class Shuffle:
    """A step that deals out the rows of a frame anew, in an order that depends on its partitions."""

    name: str
    kind: Literal["disk", "fixed", "tree"]
    """On "disk" the order also changes at each read. A "tree" aggregates groups into one partition."""


def last_shuffles(graph: HighLevelGraph, outputs: Sequence[Sequence[Hashable]]) -> list[frozenset[Shuffle]]:
    """Return, for each list of keys, the shuffles that decide the order of its rows.

    A name holds a token of all that precedes the step, so earlier shuffles need no mention. Nor does one
    behind a value that is only handed to each partition, such as a mean or a table to look up.
    """
    from dask.core import get_dependencies, toposort

    # The graph of a frame is always materialised. That of an array can be costly to expand.
    layers = [layer for layer in graph.layers.values() if layer.is_materialized()]
    samples = {_name_of(key): task for layer in layers for key, task in layer.items()}
    steps = {name: step for name, task in samples.items() if (step := _as_shuffle(name, task))}
    if not steps:
        return [frozenset()] * len(outputs)
    tasks = dict(graph)
    inputs = {key: get_dependencies(tasks, key) - {key} for key in tasks}  # a future refers to itself
    readers = Counter((_name_of(key), each) for key in tasks for each in inputs[key])
    found: dict[Hashable, frozenset[Shuffle]] = {}
    for key in toposort(tasks, dependencies=inputs):
        name = _name_of(key)
        # A persisted partition keeps the name of the step that made it, and so does its alias.
        if name in steps and inputs[key] and not _is_alias(tasks[key]):
            found[key] = frozenset([steps[name]])
        else:
            own = [each for each in inputs[key] if readers[name, each] == 1] or inputs[key]
            found[key] = frozenset().union(*(found[each] for each in own))
    return [frozenset().union(*(found[key] for key in keys)) for keys in outputs]


def _name_of(key: Hashable) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _is_alias(task: object) -> bool:
    from dask.core import istask
    from dask.task_spec import Alias

    return isinstance(task, Alias) or not istask(task)


def _as_shuffle(name: str, task: object) -> Shuffle | None:
    match = _SHUFFLE.search(name)
    if match:
        return Shuffle(name, "disk" if match[1] == "disk" else "fixed")
    # The tree of a plain sum has the same name as that of a sum by group. Their functions differ.
    by_group = "-tree-" in name and isinstance(task, tuple) and "._groupby." in repr(task[:2])
    return Shuffle(name, "tree") if by_group else None


def finished_tasks(client: Any, keys: Sequence[Hashable]) -> int:
    """Count the tasks among some on a cluster that have run."""
    states = client.sync(client.scheduler.get_task_status, keys=keys).values()
    return sum(state in ("memory", "released") for state in states)


def reporting_callbacks(report: Callable[[float, float], None]) -> list[Any]:
    """Return the callbacks for a local scheduler: the user's, and one that reports tasks done and in all."""
    from dask.callbacks import Callback

    def finished(_key: Any, _result: Any, _graph: Any, state: Mapping[str, Any], _worker: Any) -> None:
        done, *left = (len(state[stage]) for stage in ("finished", "running", "ready", "waiting"))
        report(done, done + sum(left))

    return [*Callback.active, (None, None, None, finished, None)]
