"""The panels that show rows of data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy

from .._backends import Block
from .._inference.predictor import Predictor
from .._model.records import FitRecord
from .._numerics.norms import norms
from .._types import Floats
from ._cloud import Cloud
from ._style import DATA, GUIDE, MODEL, Entry, label, legend, literal, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MAX_STRIPS = 32  # for the trend of the residuals
_MIN_STRIP_ROWS = 25
_EXTREMES = 100  # at each end of a Q-Q plot, every one of so many residuals gets its point


def fitted(ax: Axes, fit: FitRecord, target: int, cloud: Cloud) -> None:
    name = target_name(fit, target)
    _scatter(ax, cloud)
    entries: list[Entry]
    if len(fit.schema.names) == 1:
        entries = _curve(ax, fit, target, np.linspace(cloud.lower[0], cloud.upper[0], 400))
        label(ax, "Data and fit", literal(fit.schema.names[0])[0], name)
    else:
        ends = np.array([cloud.lower[0], cloud.upper[0]])
        entries = [(_over_data(ax, ends, ends), "observed = fitted")]
        label(ax, "Observed against fitted", f"Fitted {name}", name)
    _legend(ax, entries, cloud)


def _curve(ax: Axes, fit: FitRecord, target: int, x: Floats) -> list[Entry]:
    """Draw a fit of one column, with its confidence band if it has one."""
    banded = fit.covariance is not None and fit.df_resid > 0
    predictor = Predictor.with_limits(fit, level=0.95, noise=0.0) if banded else Predictor.of(fit)
    predicted = predictor(Block(X=x[:, None], y=np.empty((len(x), 0))))
    values = predicted[:, target :: len(fit.schema.targets)]
    name = "fit" if fit.degree is None else f"degree {fit.degree}"
    entries: list[Entry] = [(_over_data(ax, x, values[:, 0]), name)]
    if banded:
        limits = ax.get_ylim()
        band = ax.fill_between(x, values[:, 1], values[:, 2], color=MODEL, alpha=0.25, lw=0)
        entries.append((band, "95% confidence"))
        if np.ptp(ax.get_ylim()) > 3 * np.ptp(limits):  # a band that flares would flatten the data
            ax.set_ylim(limits)
    return entries


def residuals(ax: Axes, fit: FitRecord, target: int, cloud: Cloud, weighted: bool) -> None:
    _scatter(ax, cloud)
    ax.axhline(0.0, color=GUIDE, lw=0.8)
    x, mean, deviation = _trend(cloud)
    if len(x) > 1:
        middle = _over_data(ax, x, mean)
        edge = _over_data(ax, x, mean - 2 * deviation, width=1.0, style="--")
        _over_data(ax, x, mean + 2 * deviation, width=1.0, style="--")
        _legend(ax, [(middle, "local mean"), (edge, "± 2 s.d.")], cloud)
    label(ax, "Residuals against fitted", f"Fitted {target_name(fit, target)}", _residual_name(weighted))


def qq(ax: Axes, cloud: Cloud, weighted: bool) -> None:
    n = int(cloud.counts.sum())
    if cloud.points is None:
        # Ranks that are evenly spaced along the axis, and all of the most extreme.
        spaced = n * scipy.special.ndtr(np.linspace(scipy.special.ndtri(0.5 / n), 0, 150))
        lower_half = np.r_[:_EXTREMES, spaced].astype(np.int64)
        ranks = np.unique(np.r_[lower_half, n - 1 - lower_half])
        values = cloud.centres[0, np.searchsorted(np.cumsum(cloud.counts), ranks, side="right")]
    else:
        ranks = np.arange(n)
        values = np.sort(cloud.points[0])
    z = scipy.special.ndtri((ranks + 0.5) / n)
    ax.plot(z, values, "o", color=DATA, ms=3, mew=0)
    quartile = scipy.special.ndtri(0.75)
    low, high = np.interp([-quartile, quartile], z, values)
    ends = z[[0, -1]]
    (line,) = ax.plot(ends, (low + high) / 2 + (high - low) / 2 * ends / quartile, color=MODEL)
    legend(ax, [(line, "normal, with the same quartiles")], loc="upper left")
    label(ax, "Normal Q-Q", "Normal quantile", _residual_name(weighted))


def _residual_name(weighted: bool) -> str:
    return "Weighted residual" if weighted else "Residual"


def _over_data(ax: Axes, x: Floats, y: Floats, width: float = 1.5, style: str = "-") -> Line2D:
    """Draw a line with a pale rim, which sets it off from the darkest cells."""
    from matplotlib import patheffects

    rim = patheffects.withStroke(linewidth=width + 1.2, foreground="white", alpha=0.75)
    return ax.plot(x, y, color=MODEL, lw=width, ls=style, path_effects=[rim])[0]


def _scatter(ax: Axes, cloud: Cloud) -> None:
    """Draw few points as they are, and many as counts."""
    if cloud.points is None:
        _density(ax, cloud)
        return
    x, y = cloud.points
    many = len(x) > 300
    ax.scatter(x, y, s=8 if many else 22, color=DATA, alpha=0.5 if many else 0.8, lw=0)


def _density(ax: Axes, cloud: Cloud) -> None:
    """Shade each cell by its count. A cell is too small to see alone, so a lone one gets a dot instead."""
    from matplotlib import colors, ticker

    corner = cloud.cells.min(axis=1)
    column, row = cloud.cells - corner[:, None]
    image = np.full((row.max() + 1, column.max() + 1), np.nan)
    image[row, column] = cloud.counts
    occupied = np.pad(np.isfinite(image), 1)  # so cell (row, column) is at (row + 1, column + 1)
    above_or_below = occupied[row, column + 1] | occupied[row + 2, column + 1]
    beside = occupied[row + 1, column] | occupied[row + 1, column + 2]
    alone = ~(above_or_below & beside)
    image[row[alone], column[alone]] = np.nan

    x_edges = np.ldexp(corner[0] + np.arange(image.shape[1] + 1.0), cloud.exponent[0])
    y_edges = np.ldexp(corner[1] + np.arange(image.shape[0] + 1.0), cloud.exponent[1])
    shades = colors.LinearSegmentedColormap.from_list("rows", ["#7aaed6", DATA, "#071d3a"])
    norm = colors.LogNorm(1, max(cloud.counts.max(), 10))
    mesh = ax.pcolormesh(x_edges, y_edges, image, cmap=shades, norm=norm, rasterized=True)
    ax.use_sticky_edges = False  # leave a margin around the outermost points

    # A dot is bold where at most three cells are occupied within six of it.
    nearby = scipy.ndimage.convolve(occupied, np.ones((13, 13)), float, mode="constant")
    remote = nearby[row[alone] + 1, column[alone] + 1] <= 3
    x, y = cloud.centres[:, alone]
    ax.scatter(
        x,
        y,
        s=np.where(remote, 16, 7),
        c=shades(norm(cloud.counts[alone])),
        edgecolors=DATA,
        linewidths=np.where(remote, 0.9, 0.3).tolist(),
        rasterized=True,
    )
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.02, 0, 0.025, 1)), format=ticker.EngFormatter(sep=""))
    bar.set_label("Rows per cell", fontsize="small")
    bar.ax.tick_params(labelsize="small")
    bar.minorticks_off()


def _trend(cloud: Cloud) -> Floats:
    """Return x, and the mean and the deviation of y, in vertical strips. Sparse strips are pooled."""
    x, y = cloud.centres
    column = cloud.cells[0] - cloud.cells[0].min()
    strips = int(np.clip(cloud.counts.sum() // (4 * _MIN_STRIP_ROWS), 4, _MAX_STRIPS))
    strip = column * strips // (column.max() + 1)
    found = []
    first = 0
    for last in range(strips):
        inside = (first <= strip) & (strip <= last)
        rows = cloud.counts[inside].sum()
        if rows >= _MIN_STRIP_ROWS:
            share = cloud.counts[inside] / rows
            mean = share @ y[inside]
            deviation = norms(np.sqrt(share) * (y[inside] - mean), 0)
            found.append((share @ x[inside], mean, deviation))
            first = last + 1
    return np.reshape(found, (-1, 3)).T


def _legend(ax: Axes, entries: list[Entry], cloud: Cloud) -> None:
    """Put a see-through legend in the emptiest corner. matplotlib's own choice does not see a mesh."""
    cells = cloud.cells - cloud.cells.min(axis=1, keepdims=True)
    x, y = (cells + 0.5) / (cells.max(axis=1, keepdims=True) + 1)
    hidden = {
        f"{height} {side}": np.count_nonzero(rows & columns)
        for height, rows in (("upper", y > 0.85), ("lower", y < 0.15))
        for side, columns in (("left", x < 0.35), ("right", x > 0.65))
    }
    legend(ax, entries, loc=min(hidden, key=hidden.__getitem__), frameon=False)
