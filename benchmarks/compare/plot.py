"""The plot of time beside correct digits."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..suite.exact import MAX_DIGITS
from .race import Entry, Race
from .report import figure

_OURS, _PEER, _NO_FIT = "#1f6fb2", "#e0954a", "#b4b4b4"
_KEY = {_OURS: "lsq_scale", _PEER: "peer", _NO_FIT: "no fit: a floor, or one step alone"}


def _bars(axes: Axes, entries: Sequence[Entry], values: Sequence[float], labels: Sequence[str]) -> None:
    colours = [_OURS if e.is_ours else _NO_FIT if e.digits is None else _PEER for e in entries]
    axes.bar_label(axes.barh(range(len(entries)), values, color=colours), labels, padding=3, fontsize=8)
    axes.set(ylim=(len(entries) - 0.5, -0.5), xticks=[], yticks=[])
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _panel(race: Race, times: Axes, digits: Axes) -> None:
    """Fastest first. A ratio is to the first of our calls in the race."""
    ours = next(entry for entry in race.entries if entry.is_ours)
    entries = sorted(race.entries, key=lambda entry: entry.seconds)
    labels = [
        f"{figure(1e3 * e.seconds)} ms" + f"  ({figure(e.seconds / ours.seconds)}×)" * (e is not ours)
        for e in entries
    ]
    _bars(times, entries, [entry.seconds for entry in entries], labels)
    times.set_xlim(0, 1.3 * entries[-1].seconds)
    times.set_yticks(range(len(entries)), [entry.name for entry in entries], fontsize=9)
    times.tick_params(length=0)
    times.set_title(race.title, loc="left", fontsize=10, fontweight="bold")
    labels = ["" if entry.digits is None else f"{entry.digits:.1f}" for entry in entries]
    _bars(digits, entries, [entry.digits or 0 for entry in entries], labels)
    digits.set_xlim(0, 1.2 * MAX_DIGITS)
    digits.set_title("correct digits", loc="left", fontsize=9)


def draw(races: Sequence[Race], caption: str, path: Path) -> None:
    """Draw our races against peers, or all of ours if none has a peer. Each has its own linear time axis."""
    timed = [Race(race.title, [entry for entry in race.entries if entry.seconds > 0]) for race in races]
    timed = [race for race in timed if any(entry.is_ours for entry in race.entries)]
    shown = [race for race in timed if not all(entry.is_ours for entry in race.entries)] or timed
    if not shown:
        path.unlink(missing_ok=True)  # an earlier run's plot must not stand beside this report
        return
    heights = [len(race.entries) for race in shown]
    page = Figure((9.5, 0.9 + 0.19 * sum(heights) + 0.36 * len(shown)), layout="constrained")
    panels = page.subplots(len(shown), 2, squeeze=False, width_ratios=[5, 2], height_ratios=heights)
    for race, (times, digits) in zip(shown, panels, strict=True):
        _panel(race, times, digits)
    key = [Patch(color=colour, label=label) for colour, label in _KEY.items()]
    title = "Best time, each panel on its own scale. A ratio is to the bar that has none."
    page.legend(handles=key, title=title, loc="outside upper center", ncols=3, frameon=False)
    page.supxlabel(caption, fontsize=8)
    page.savefig(path, dpi=110)
