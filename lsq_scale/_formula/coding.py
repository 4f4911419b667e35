"""From terms to columns, in statsmodels' order, under its names, and with its rule for full rank."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from .._errors import listing
from .syntax import Factor, Level, shown
from .terms import Term

MAX_COLUMNS = 100_000
_MAX_SUBSETS = 200_000


@dataclass(frozen=True)
class Coded:
    """A categorical factor as indicator columns: one for every level but the baseline, if there is one."""

    factor: Factor
    levels: tuple[Level, ...]
    baseline: int | None

    @property
    def width(self) -> int:
        return len(self.levels) - (self.baseline is not None)

    def names(self) -> list[str]:
        mark = "" if self.baseline is None else "T."
        return [
            f"{self.factor.name}[{mark}{level}]" for i, level in enumerate(self.levels) if i != self.baseline
        ]


@dataclass(frozen=True)
class Group:
    """Adjacent columns: the product of some numeric factors, times the indicators of some categories."""

    factors: tuple[Factor | Coded, ...]

    @property
    def width(self) -> int:
        return math.prod(each.width for each in self.factors if isinstance(each, Coded))

    def names(self) -> Iterator[str]:
        """The first factor varies fastest."""
        choices = [each.names() if isinstance(each, Coded) else [each.name] for each in self.factors]
        return (":".join(reversed(names)) for names in product(*reversed(choices)))


def in_order(terms: Sequence[Term], categorical: Collection[str]) -> dict[frozenset[str], list[Term]]:
    """Sort terms by their numeric factors, those with none first, and then by their length."""
    buckets: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        numeric = frozenset(factor.text for factor in term if factor.text not in categorical)
        buckets.setdefault(numeric, []).append(term)
    return {numeric: sorted(bucket, key=len) for numeric, bucket in buckets.items()}


def code_terms(
    terms: Sequence[Term], intercept: bool, levels: Mapping[str, tuple[Level, ...]]
) -> list[Group]:
    """Return the groups of columns. ``levels`` has an entry for each categorical factor.

    An interaction of categories spans the contrasts of each subset of them. A term gets those that no
    earlier term with the same numeric factors has, so that no column depends on others by construction.
    """
    if sum(2 ** sum(factor.text in levels for factor in term) for term in terms) > _MAX_SUBSETS:
        raise ValueError("The formula has too many interactions of categories.")
    groups: list[Group] = []
    width = 0
    for numeric, bucket in in_order(terms, levels).items():
        spanned: set[frozenset[str]] = {frozenset()} if intercept and not numeric else set()
        for term in bucket:
            names = [factor.text for factor in term if factor.text in levels]
            subsets = [frozenset(each) for k in range(len(names) + 1) for each in combinations(names, k)]
            for full in _merged([subset for subset in subsets if subset not in spanned]):
                groups.append(Group(tuple(_coded(term, full, levels))))
                width += groups[-1].width
                if width > MAX_COLUMNS:
                    raise ValueError(
                        f"The term {shown(':'.join(factor.name for factor in term))} brings the columns to "
                        f"{width:,}, and the most is {MAX_COLUMNS:,}. Leave it out, or merge rare levels."
                    )
            spanned.update(subsets)
    return [group for group in groups if group.width]


def _merged(subsets: Sequence[frozenset[str]]) -> list[dict[str, bool]]:
    """Join sets of contrasts where they amount to all the levels of a factor, which is marked True."""
    codings = [frozenset((name, False) for name in subset) for subset in subsets]
    while pair := next(
        ((i, j) for (i, a), (j, b) in combinations(enumerate(codings), 2) if len(b) == len(a) + 1 and a < b),
        None,
    ):
        short, long = codings[pair[0]], codings[pair[1]]
        ((name, _),) = long - short
        codings[pair[1]] = short | {(name, True)}
        del codings[pair[0]]
    return [dict(coding) for coding in codings]


def _coded(
    term: Term, full: Mapping[str, bool], levels: Mapping[str, tuple[Level, ...]]
) -> Iterator[Factor | Coded]:
    for factor in term:
        if factor.text not in levels:
            yield factor
        elif factor.text in full:
            baseline = _baseline(factor, levels[factor.text])
            yield Coded(factor, levels[factor.text], None if full[factor.text] else baseline)


def _baseline(factor: Factor, levels: tuple[Level, ...]) -> int:
    chosen = factor.baseline
    if chosen is None:
        return 0
    if chosen in levels:
        return levels.index(chosen)
    if (spelt := [str(level) for level in levels]).count(str(chosen)):
        return spelt.index(str(chosen))
    if type(chosen) is int and isinstance(levels[0], str) and -len(levels) <= chosen < len(levels):
        return chosen % len(levels)  # a position, as in statsmodels
    raise ValueError(
        f"The baseline {chosen!r} of {shown(factor.text)} is not among its levels in the rows that are used: "
        f"{listing(spelt)}."
    )
