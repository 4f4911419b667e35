"""The panels that show rows of data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from .._api.fit import Fit
from .._api.prediction import Predictor
from .._backends import Block
from .._numerics.norms import norms
from .._types import Floats
from ._cloud import Cloud
from ._style import DATA, GUIDE, MODEL, label, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_STRIPS = 32  # for the trend of the residuals
_LEAST_IN_STRIP = 25
_EXTREMES = 100  # at each end of a Q-Q plot, every one of so many residuals gets its point


def fitted(ax: Axes, fit: Fit, target: int, cloud: Cloud, weighted: bool) -> None:
    (name,) = literal(fit._schema.targets[target])
    _scatter(ax, cloud)
    if len(fit._schema.names) != 1:
        ends = [cloud.least[0], cloud.most[0]]
        entries: list[tuple[Any, str]] = [(_over_data(ax, ends, ends), "observed = fitted")]
        label(ax, "Observed against fitted", f"Fitted {name}", name)
    else:
        x = np.linspace(cloud.least[0], cloud.most[0], 400)
        banded = fit.cov_type is not None and fit.df_resid > 0
        predictor = Predictor.of(fit, "confidence" if banded else None)
        curve, *band = predictor(Block(x[:, None], np.empty((len(x), 0)))).T[
            target :: len(fit._schema.targets)
        ]
        entries = [(_over_data(ax, x, curve), "fit" if fit.degree is None else f"degree {fit.degree}")]
        if banded:
            limits = ax.get_ylim()
            entries.append((ax.fill_between(x, *band, color=MODEL, alpha=0.25, lw=0), "95% confidence"))
            if np.ptp(ax.get_ylim()) > 3 * np.ptp(limits):  # a band that flares would flatten the data
                ax.set_ylim(limits)
        label(ax, "Data and fit", literal(fit._schema.names[0])[0], name)
    _legend(ax, entries, cloud)


def residuals(ax: Axes, fit: Fit, target: int, cloud: Cloud, weighted: bool) -> None:
    (name,) = literal(fit._schema.targets[target])
    _scatter(ax, cloud)
    ax.axhline(0.0, color=GUIDE, lw=0.8)
    x, mean, deviation = _trend(cloud)
    if len(x) > 1:
        middle = _over_data(ax, x, mean)
        edge, _ = (_over_data(ax, x, mean + side * deviation, 1.0, "--") for side in (-2, 2))
        _legend(ax, [(middle, "local mean"), (edge, "± 2 s.d.")], cloud)
    label(ax, "Residuals against fitted", f"Fitted {name}", "Weighted residual" if weighted else "Residual")


def qq(ax: Axes, fit: Fit, target: int, cloud: Cloud, weighted: bool) -> None:
    n = int(cloud.counts.sum())
    if cloud.points is None:
        # Ranks that are evenly spaced along the axis, and all of the most extreme.
        reach = scipy.special.ndtri(0.5 / n)
        lower = np.r_[:_EXTREMES, n * scipy.special.ndtr(np.linspace(reach, 0, 150))].astype(np.int64)
        ranks = np.unique(np.r_[lower, n - 1 - lower])
        values = cloud.centres[0, np.searchsorted(np.cumsum(cloud.counts), ranks, side="right")]
    else:
        ranks, values = np.arange(n), np.sort(cloud.points[0])
    z = scipy.special.ndtri((ranks + 0.5) / n)
    ax.plot(z, values, "o", color=DATA, ms=3, mew=0)
    quartile = scipy.special.ndtri(0.75)
    low, high = np.interp([-quartile, quartile], z, values)
    ends = z[[0, -1]]
    (line,) = ax.plot(ends, (low + high) / 2 + (high - low) / 2 * ends / quartile, color=MODEL)
    legend(ax, [(line, "normal, with the same quartiles")], loc="upper left")
    label(ax, "Normal Q-Q", "Normal quantile", "Weighted residual" if weighted else "Residual")


def _over_data(ax: Axes, x: Any, y: Any, width: float = 1.5, style: str = "-") -> Line2D:
    """Draw a line with a pale rim, which sets it off from the darkest cells."""
    from matplotlib import patheffects

    rim = patheffects.withStroke(linewidth=width + 1.2, foreground="white", alpha=0.75)
    return ax.plot(x, y, color=MODEL, lw=width, ls=style, path_effects=[rim])[0]


def _scatter(ax: Axes, cloud: Cloud) -> None:
    """Draw few points as they are; and many as counts, with a dot for a lone cell: bold, if it is remote."""
    from matplotlib import colors, ticker

    if cloud.points is not None:
        many = cloud.points.shape[1] > 300
        across, up = cloud.points
        ax.scatter(across, up, s=8 if many else 22, color=DATA, alpha=0.5 if many else 0.8, lw=0)
        return
    corner = cloud.cells.min(axis=1)
    column, row = cloud.cells - corner[:, None]
    image = np.full((row.max() + 1, column.max() + 1), np.nan)
    image[row, column] = cloud.counts
    edges = [np.ldexp(corner[i] + np.arange(image.shape[1 - i] + 1.0), cloud.exponent[i]) for i in (0, 1)]
    shades = colors.LinearSegmentedColormap.from_list("rows", ["#7aaed6", DATA, "#071d3a"])
    norm = colors.LogNorm(1, max(cloud.counts.max(), 10))
    # A cell is a few pixels, too small to see where it stands alone.
    padded = np.pad(np.isfinite(image), 1)
    near = padded[row, column + 1] | padded[row + 2, column + 1]
    alone = ~(near & (padded[row + 1, column] | padded[row + 1, column + 2]))
    image[row[alone], column[alone]] = np.nan
    mesh = ax.pcolormesh(*edges, image, cmap=shades, norm=norm, rasterized=True)
    ax.use_sticky_edges = False  # leave a margin around the outermost points
    x, y = cloud.centres[:, alone]
    remote = (
        scipy.ndimage.convolve(padded, np.ones((13, 13)), float, mode="constant")[row + 1, column + 1] <= 3
    )
    size, rim = np.where(remote[alone], 16, 7), np.where(remote[alone], 0.9, 0.3).tolist()
    ax.scatter(
        x, y, size, shades(norm(cloud.counts[alone])), edgecolors=DATA, linewidths=rim, rasterized=True
    )
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.02, 0, 0.025, 1)), format=ticker.EngFormatter(sep=""))
    bar.set_label("Rows per cell", fontsize="small")
    bar.ax.tick_params(labelsize="small")
    bar.minorticks_off()


def _trend(cloud: Cloud) -> Floats:
    """Return x, and the mean and the deviation of y, in vertical strips. Sparse strips are pooled."""
    x, y = cloud.centres
    column = cloud.cells[0] - cloud.cells[0].min()
    strips = int(np.clip(cloud.counts.sum() // (4 * _LEAST_IN_STRIP), 4, _STRIPS))
    strip, found, start = column * strips // (column.max() + 1), [], 0
    for end in range(strips):
        inside = (start <= strip) & (strip <= end)
        if (total := cloud.counts[inside].sum()) >= _LEAST_IN_STRIP:
            start, share = end + 1, cloud.counts[inside] / total
            mean = share @ y[inside]
            found.append((share @ x[inside], mean, norms(np.sqrt(share) * (y[inside] - mean), 0)))
    return np.reshape(found, (-1, 3)).T


def _legend(ax: Axes, entries: list[tuple[Any, str]], cloud: Cloud) -> None:
    """Put a see-through legend in the emptiest corner. matplotlib's own choice does not see a mesh."""
    cells = cloud.cells - cloud.cells.min(axis=1, keepdims=True)
    x, y = (cells + 0.5) / (cells.max(axis=1, keepdims=True) + 1)
    hidden = {
        f"{height} {side}": np.count_nonzero(rows & columns)
        for height, rows in (("upper", y > 0.85), ("lower", y < 0.15))
        for side, columns in (("left", x < 0.35), ("right", x > 0.65))
    }
    legend(ax, entries, loc=min(hidden, key=hidden.__getitem__), frameon=False)
