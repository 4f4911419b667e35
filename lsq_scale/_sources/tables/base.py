"""What tables say about their columns, and what a formula asks of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..._errors import listing
from ..._execution.run import BLOCK_VALUES
from ..labels import Level as Level
from .choices import Choice
from .options import ReadOptions

Kind: TypeAlias = Literal["number", "boolean", "text", "date", "duration"]
Use: TypeAlias = Kind | Literal["category"]
"""What a column must hold. A "category" may hold anything, and a CSV gives it as it is spelt."""
CODED: tuple[Use, ...] = ("text", "category")
"""The uses that need a column as codes, and never as numbers."""


@dataclass(frozen=True)
class Spelling:
    """How the text of cells stands for numbers."""

    options: ReadOptions
    usual_mark: str | None
    """The decimal mark, unless the cells prove another."""


@dataclass(frozen=True)
class Column:
    """What a column's type, or its first values, say about it."""

    kind: Kind
    whole: bool = False
    """Whether its numbers are integers."""
    single: bool = False
    """Whether they are floats of less than double precision."""
    exact: bool = False
    """Whether they are decimals, of which one that no float can stand for has its digits as a label."""
    order: tuple[Level | None, ...] | None = None
    """The levels in their declared order, if it is declared categorical."""
    spelt: bool = False
    """Whether it is stored as text of no declared type."""
    spelling: Spelling | None = field(default=None, compare=False)
    """That of such text, if any cell has a value."""


@dataclass(frozen=True)
class Request:
    """What to read."""

    uses: Mapping[str, Use]
    batch_rows: int
    """The rows to aim at in a batch whose columns have to be read or converted."""
    also_coded: frozenset[str] = frozenset()
    """Columns that are wanted as codes as well as numbers."""
    keys: frozenset[str] = frozenset()
    """Columns that give no term, so that the spelling of their labels names nothing."""
    dates: frozenset[str] = frozenset()
    """Keys whose values are numbers in a term too. Their labels name nothing either."""
    levels: Mapping[str, Collection[Level]] = field(default_factory=dict)
    """The levels of columns, where they are known: they settle whether "NA" is one."""
    first: Mapping[str, Column] = field(default_factory=dict)
    """What some categories hold in the first of several files."""
    blank_rows: bool = False
    """Whether a CSV line of nothing but separators is a row."""
    fitting: bool = True
    """Whether the rows are for a fit, and not for predictions."""
    verbatim: bool = False
    """Whether a CSV gives its cells as they are written, for `PartReader.stored`."""
    choices: Mapping[str, Choice] = field(default_factory=dict)
    """Those of the fit's condition. The rows are filtered later."""
    labels: Literal["none", "likely", "sampled", "all"] = "none"
    """Which further columns of text a stored file gives, for the search for totals.

    Parquet tells the likely ones by its dictionaries and footer, and if "sampled" by its first rows too.
    """
    table_bytes: int = 0
    """Those of all the files."""
    only_totals: frozenset[str] = frozenset()
    """Columns that start with "Total", and may hold it if they hold nothing else."""
    outer_files: tuple[str, ...] = ()
    """The paths of the first file and the last."""

    def is_coded(self, name: str) -> bool:
        return self.uses[name] in CODED or name in self.also_coded

    def is_plain(self, name: str) -> bool:
        """Tell whether a column is wanted as numbers alone."""
        return self.uses[name] == "number" and name not in self.also_coded


def batch_rows(columns: int) -> int:
    """Return the rows that hide the fixed cost of a batch, in a few megabytes for each thread."""
    return max(min(BLOCK_VALUES // max(columns, 1), 2**17), 2**10)


def locate(wanted: Collection[str], names: Sequence[str], place: str) -> dict[str, int]:
    """Return the position of each wanted column among the names."""
    positions = {name: position for position, name in enumerate(names)}
    counts = Counter(names if len(positions) < len(names) else ())
    for name in wanted:
        if name not in positions:
            raise ValueError(f"There is no column {name!r}{place}. {_suggestion(name, names)}")
        if counts.get(name, 1) > 1:
            raise ValueError(f"{counts[name]} columns{place} are named {name!r}. Rename all but one.")
    return {name: positions[name] for name in wanted}


def _suggestion(name: str, names: Sequence[str]) -> str:
    from difflib import get_close_matches

    folded = {other.casefold()[:100]: other[:100] for other in names}
    near = get_close_matches(name.casefold()[:100], folded)
    if near:
        return f"Did you mean {' or '.join(repr(folded[each]) for each in near)}?"
    return f"The columns are {listing([other[:100] for other in names], 30)}." if names else "It has none."
