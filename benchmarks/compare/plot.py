"""The plot of time beside correct digits."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..suite.exact import MOST_DIGITS
from .race import Entry, Race
from .report import figure

_COLOURS = {"lsq_scale": "#1f6fb2", "peer": "#e0954a", "no fit (a floor, or QR alone)": "#b4b4b4"}


def _colour(entry: Entry) -> str:
    return list(_COLOURS.values())[0 if entry.is_ours else 2 if entry.digits is None else 1]


def draw(races: Sequence[Race], path: Path) -> None:
    """Draw the races that have a peer in them, or all if none has. Each has its own linear time axis."""
    rows = [(race.title, [entry for entry in race.entries if entry.seconds > 0]) for race in races]
    rows = [(title, entries) for title, entries in rows if entries]
    rows = [(title, entries) for title, entries in rows if not all(e.is_ours for e in entries)] or rows
    if not rows:
        return
    heights = [len(entries) for _, entries in rows]
    page = Figure((9.5, 0.7 + 0.21 * sum(heights) + 0.4 * len(rows)), layout="constrained")
    panels = page.subplots(len(rows), 2, squeeze=False, width_ratios=[5, 3], height_ratios=heights)
    for (title, entries), (times, digits) in zip(rows, panels, strict=True):
        places, colours = range(len(entries)), [_colour(entry) for entry in entries]
        spent = [1e3 * entry.seconds for entry in entries]
        for axes, values, labels, longest in (
            (times, spent, [f"{figure(ms)} ms" for ms in spent], max(spent)),
            (
                digits,
                [entry.digits or 0 for entry in entries],
                ["" if entry.digits is None else f"{entry.digits:.1f}" for entry in entries],
                MOST_DIGITS,
            ),
        ):
            axes.bar_label(axes.barh(places, values, color=colours), labels, padding=3, fontsize=8)
            axes.set(xlim=(0, 1.17 * longest), ylim=(len(entries) - 0.5, -0.5), xticks=[], yticks=[])
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        times.set_yticks(places, [entry.name for entry in entries], fontsize=9)
        times.tick_params(length=0)
        times.set_title(title, loc="left", fontsize=10, fontweight="bold")
        digits.set_title("correct digits", loc="left", fontsize=9)
    key = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
    page.legend(handles=key, loc="outside upper center", ncols=3, frameon=False)
    page.savefig(path, dpi=110)
