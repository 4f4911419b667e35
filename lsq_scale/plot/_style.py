"""What all plots share: colours, and labels in which users' text stays text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from .._model.records import FitRecord
from .._report.typeset import printable, shortened

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

Entry: TypeAlias = "tuple[Artist, str]"
"""A line of a legend."""

DATA = "#2166ac"
MODEL = "#d6600f"
GUIDE = "#666666"
FAINT = "#c4c4c4"


def literal(*names: str, most: int = 32) -> list[str]:
    """Make names fit for a label, which must be set with ``parse_math=False``."""
    return shortened([printable(name) for name in names], most)


def target_name(fit: FitRecord, target: int) -> str:
    return literal(fit.schema.targets[target])[0]


def label(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(title, parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, entries: list[Entry], **options: Any) -> None:
    """Add a legend, whose texts are set afterwards: matplotlib would skip one that starts with "_"."""
    handles = [handle for handle, _ in entries]
    box = ax.legend(handles, ["-"] * len(entries), fontsize="small", edgecolor="none", **options)
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)
