"""The panels that need a fit alone."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._api.fit import Fit
from .._api.printing import columns_of
from .._model.cross_validation import CrossValidation
from .._report.typeset import number
from .._types import Floats, Ints
from ._style import DATA, FAINT, GUIDE, MODEL, label, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TERMS = 30
_NAMED_PATHS = 8
_NAMED_SURVIVORS = 3
_MAX_PATHS = 300
_MAX_FOLDS = 30


def coefficients(ax: Axes, fit: Fit, target: int, level: float = 0.95, most: int = MAX_TERMS) -> None:
    names, columns = columns_of(fit, level)
    first = int(fit._estimate.intercept and len(names) > 1)
    coef, t, lower, upper = (columns[key][first:, target] for key in ("coef", "t", "lower", "upper"))
    tested = not np.isnan(t).all()
    chosen = np.sort(np.argsort(-np.abs(t if tested else coef), kind="stable")[:most])
    rows = np.arange(len(chosen))
    ax.axvline(0.0, color=GUIDE, lw=0.8)
    ax.hlines(rows, lower[chosen], upper[chosen], color=DATA)
    ax.plot(coef[chosen], rows, "o", color=DATA, ms=4)
    size = "small" if len(rows) <= 20 else "x-small"
    ax.set_yticks(rows, literal(*(names[first + j] for j in chosen)), parse_math=False, fontsize=size)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.grid(axis="y", color="#ececec")
    ax.set_axisbelow(True)
    # Units differ, so a coefficient that matters may sit on the zero line, and its dot may hide its interval.
    for row, (value, reach) in enumerate(zip(coef[chosen], (upper - coef)[chosen], strict=True)):
        text = number(value, 3) + ("" if np.isnan(reach) else f" ± {number(reach, 2)}")
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize=size)
    title = "Coefficients"
    if len(chosen) < len(coef):
        title = (
            f"The {len(chosen)} {'most significant' if tested else 'largest'} of {len(coef):,} coefficients"
        )
    effect = f"Coefficient for {literal(fit._schema.targets[target])[0]}"
    label(ax, title, f"{effect}, with {100 * level:g}% interval" if tested else effect, "")


def path(ax: Axes, fit: Fit, target: int, scores: CrossValidation) -> None:
    order = np.argsort(scores.candidates)
    x, values = (
        scores.candidates[order],
        (scores.path if fit._schema.vector else scores.path[..., target])[order],
    )
    names = fit.names
    if fit._basis is not None:  # the path goes up to the highest candidate, and the fit to the chosen one
        names = list(replace(fit._basis, degree=values.shape[1]).names(fit._schema.names[0]))
    by_size = np.lexsort([-np.abs(values).max(axis=0), -np.abs(values[np.argmax(x == _choice(fit))])])
    places = np.arange(len(by_size))
    if fit.l1_ratio:  # size depends on a column's unit, so name also those that the penalty removes last
        lasting = np.argsort(-(x[:, None] * (values[:, by_size] != 0)).max(axis=0), kind="stable")
        places = np.r_[lasting[:_NAMED_SURVIVORS], np.delete(places, lasting[:_NAMED_SURVIVORS])]
    named, others = by_size[np.sort(places[:_NAMED_PATHS])], by_size[places[_NAMED_PATHS:_MAX_PATHS]]
    ax.plot(x, values[:, others], color=FAINT, lw=0.7)
    lines = ax.plot(x, values[:, named], marker="." if len(x) < 20 else None)
    entries: list[tuple[Any, str]] = list(
        zip(lines, literal(*(names[j] for j in named), most=24), strict=True)
    )
    candidate = _candidate_axis(ax, fit, x, entries)
    legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2, borderaxespad=0)
    shown = "" if len(names) <= _MAX_PATHS else f" ({_MAX_PATHS} of {len(names):,})"
    effect = f"Coefficient for {literal(fit._schema.targets[target])[0]}"
    label(ax, f"Coefficient path{shown}", candidate, effect)


def cv(ax: Axes, fit: Fit, scores: CrossValidation) -> None:
    order = np.argsort(scores.candidates)
    x, mse = scores.candidates[order], scores.mse[order]
    mean, folds = mse.mean(axis=1), mse.shape[1]
    entries: list[tuple[Any, str]]
    if len(x) == 1:
        ax.plot(np.arange(1, folds + 1), mse[0], "o", color=DATA)
        entries, across = [(ax.axhline(mean[0], color=MODEL), f"mean {number(mean[0], 4)}")], "Fold"
        ax.locator_params(axis="x", integer=True)
    else:
        each = ax.plot(x, mse[:, :_MAX_FOLDS], color=FAINT, lw=0.8)
        (line,) = ax.plot(x, mean, color=DATA, marker="o" if len(x) < 20 else None, ms=4)
        entries = [(line, f"mean of {folds:,} folds"), (each[0], "one fold")]
        across = _candidate_axis(ax, fit, x, entries)
        _scale_errors(ax, mean)
    legend(ax, entries, loc="best")
    label(ax, "Cross-validation", across, "Held-out mean squared error")


def loss(ax: Axes, fit: Fit, target: int, history: Floats) -> None:
    values = history if fit._schema.vector else history[:, target]
    ax.plot(np.arange(1, len(values) + 1), values, color=DATA, marker="o" if len(values) < 40 else None, ms=4)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    _scale_errors(ax, values)
    outcome = "converged" if fit.converged else "not converged"
    label(ax, f"Gradient descent: {outcome}", "Epoch", f"Loss for {literal(fit._schema.targets[target])[0]}")


def _choice(fit: Fit) -> float:
    return (fit.alpha or 0.0) if fit.degree is None else fit.degree


def _candidate_axis(ax: Axes, fit: Fit, x: Floats | Ints, entries: list[tuple[Any, str]]) -> str:
    """Scale the axis of the candidates, mark the chosen one, and return the axis's name."""
    name = "alpha" if fit.degree is None else "degree"
    if fit.degree is not None:
        ax.locator_params(axis="x", integer=True)
    elif x.all():
        ax.set_xscale("log")
    elif x.any():
        ax.set_xscale("symlog", linthresh=x[x > 0].min())
    mark = ax.axvline(_choice(fit), color=MODEL, ls="--", lw=1)
    entries.append((mark, f"chosen {name}: {_choice(fit):.3g}"))
    return name.capitalize()


def _scale_errors(ax: Axes, values: Floats) -> None:
    if values.max() > 20 * values.min() > 0:
        ax.set_yscale("log")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
