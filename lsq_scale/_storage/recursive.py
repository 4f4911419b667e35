"""The saved state of a `RecursiveLeastSquares`. Pickles hold it, and files do not.

Its keys are a promise to users, as those of `layout.py` are.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._methods.recursive.state import ForgettingState, RecursiveState
from .._model.schema import Schema
from .._types import Floats
from .kinds import Array, Count, Flag, Maybe, Number, Record
from .layout import DEVICE, columns, double, factor


@dataclass(frozen=True, kw_only=True)
class BufferedRows:
    rows: Floats
    """Those of ``[X y w]``, with the oldest first."""
    weighted: bool
    resolution: float
    """The largest machine epsilon among the types of X."""


@dataclass(frozen=True, kw_only=True)
class SeenRows:
    schema: Schema
    device: str
    memory: RecursiveState
    buffered: BufferedRows
    """Kept apart, since merging them earlier than the model would have would change its last bits."""


@dataclass(frozen=True, kw_only=True)
class RecursiveRecord:
    forgetting: float
    alpha: float
    intercept: bool
    n_dropped: int
    seen: SeenRows | None


_FADING = Record(
    ForgettingState,
    keys={
        "forgetting": ("forgetting", Number()),
        "squared": ("squared", factor("s")),
        "last_row": ("last", double("p")),
        "unchanged_rows": ("quiet", Array("p", types=("int64",))),
    },
)

_MEMORY = Record(
    RecursiveState, keys={"factor": ("factor", factor("r")), "fading": ("fading", Maybe(_FADING))}
)

_BUFFERED = Record(
    BufferedRows,
    keys={
        "rows": ("rows", Array("n", "p+k+1")),
        "weighted": ("weighted", Flag()),
        "resolution": ("resolution", Number()),
    },
)

_SEEN = Record(
    SeenRows,
    keys={
        "columns": ("schema", columns("p")),
        "device": ("device", DEVICE),
        "memory": ("memory", _MEMORY),
        "buffered": ("buffered", _BUFFERED),
    },
)

RECURSIVE = Record(
    RecursiveRecord,
    keys={
        "forgetting": ("forgetting", Number()),
        "alpha": ("alpha", Number()),
        "intercept": ("intercept", Flag()),
        "n_dropped": ("n_dropped", Count()),
        "seen": ("seen", Maybe(_SEEN)),
    },
)


def without_rough_columns(record: RecursiveRecord) -> RecursiveRecord:
    """Version 1 let rounding swamp a column that had been quiet since λ^age was 1e-12. Forget it."""
    seen = record.seen
    if seen is None or seen.memory.fading is None:
        return record
    fading = seen.memory.fading
    quiet = np.where(fading.forgetting**fading.quiet <= 1e-12, 2**62, fading.quiet)
    memory = replace(seen.memory, fading=replace(fading, quiet=quiet))
    return replace(record, seen=replace(seen, memory=memory))
