"""The coefficients of several fits on one axis."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from .._inference.parameters import coefficient_table
from .._model.records import FitRecord
from ._style import GUIDE, Entry, label, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "osD^v"  # so that the fits differ without colour too
_BAND = 0.7  # the share of a term's row over which its fits are spread


def height_for(fits: Collection[FitRecord], max_terms: int) -> float:
    """Return the inches that a figure of the coefficients of one fit or more needs."""
    terms = min(len({name for fit in fits for name in fit.names}), max_terms)
    return min(max(1.3 + (0.1 + 0.09 * len(fits)) * terms, 2.4), 60.0)


def coefficients(
    ax: Axes, fits: Mapping[str, FitRecord], targets: Mapping[str, int], level: float, max_terms: int
) -> None:
    """Give each term a row, in the order of first use, and each fit that has it a dot in that row."""
    tables = {name: coefficient_table(fit, level) for name, fit in fits.items()}
    slopes = any(fit.names for fit in fits.values())  # the intercepts show only if they are alone
    tested = any(not np.isnan(table.t[:, targets[name]]).all() for name, table in tables.items())
    places: dict[str, dict[str, int]] = {}
    importance: dict[str, float] = {}
    for name, table in tables.items():
        first = int(fits[name].estimate.intercept and slopes)
        places[name] = {term: j for j, term in enumerate(table.names) if j >= first}
        if len(places[name]) < len(table.names) - first:
            raise ValueError(
                f"The fit {name!r} has two terms of one name, which cannot be matched with others."
            )
        sizes = np.abs((table.t if tested else table.coef)[:, targets[name]])
        for term, j in places[name].items():
            importance[term] = np.fmax(importance.get(term, 0.0), sizes[j])
    chosen = set(sorted(importance, key=lambda term: -importance[term])[:max_terms])
    terms = [term for term in importance if term in chosen]

    ax.axvline(0.0, color=GUIDE, lw=0.8)
    entries: list[Entry] = []
    for k, (name, shown) in enumerate(zip(tables, literal(*tables, most=24), strict=True)):
        table = tables[name]
        rows = np.flatnonzero([term in places[name] for term in terms])
        own = np.array([places[name][terms[row]] for row in rows], dtype=np.int64)
        heights = rows + _BAND * ((k + 0.5) / len(tables) - 0.5)
        target = targets[name]
        ax.hlines(heights, table.lower[own, target], table.upper[own, target], color=f"C{k}")
        (dots,) = ax.plot(table.coef[own, target], heights, _MARKERS[k % len(_MARKERS)], color=f"C{k}", ms=4)
        entries.append((dots, shown))
    size = "small" if len(terms) <= 20 else "x-small"
    ax.set_yticks(np.arange(len(terms)), literal(*terms), parse_math=False, fontsize=size)
    ax.set_yticks(np.arange(len(terms) - 1) + 0.5, minor=True)
    ax.tick_params(axis="y", which="minor", length=0)
    ax.grid(axis="y", which="minor", color="#ececec")
    ax.set_axisbelow(True)
    ax.set_ylim(len(terms) - 0.5, -0.5)
    legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2, borderaxespad=0)

    title = "Coefficients"
    if len(terms) < len(importance):
        title = f"The {len(terms)} {'most significant' if tested else 'largest'} of {len(importance):,} terms"
    label(ax, title, f"Coefficient, with {100 * level:g}% interval" if tested else "Coefficient", "")
