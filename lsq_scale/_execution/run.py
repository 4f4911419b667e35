"""The settings of one pass over the data."""

from collections.abc import Callable
from dataclasses import dataclass

BLOCK_VALUES = 2**20
"""The values in a host block: enough to hide the cost of a merge, few enough to stop promptly."""


def _silent(done: float, total: float | None) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Run:
    """How to carry out one pass."""

    threads: int
    offsets: bool = False
    """Whether `Block.offset` must be right. A source may have to count its rows for that."""
    block_values: int = BLOCK_VALUES
    """The size to aim at, where the source cuts host data into blocks."""
    report: Callable[[float, float | None], None] = _silent
    """Takes the work done and the total, if that is known, in any one unit."""
    min_rows: int = 0
    """The rows to aim at in a block, if that is more, and takes no copy."""
    max_rows: int | None = None
    """The most rows that a block of an array should have, where each row takes much work."""
    results: int = 0
    """The numbers for each row that a block must leave room for, beside those of the pass itself."""
