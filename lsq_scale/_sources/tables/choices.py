"""The labels that ``where`` asks for or bars, which settle whether rows of totals are fitted."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What holds for one column in every fitted row, whatever the other columns hold."""

    allowed: frozenset[str] | None = None
    barred: frozenset[str] = frozenset()

    def __and__(self, other: Choice) -> Choice:
        lists = [each.allowed for each in (self, other) if each.allowed is not None]
        return Choice(
            allowed=frozenset.intersection(*lists) if lists else None, barred=self.barred | other.barred
        )

    def admits(self, label: str) -> bool:
        return not self.bars(label)

    def bars(self, label: str) -> bool:
        return label in self.barred or (self.allowed is not None and label not in self.allowed)

    @property
    def only(self) -> str | None:
        """The label, if just one is allowed."""
        return min(self.allowed) if self.allowed is not None and len(self.allowed) == 1 else None
