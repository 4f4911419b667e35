"""The panels that need a fit alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._inference.parameters import coefficient_table
from .._model.basis import power_names
from .._model.cross_validation import CrossValidation
from .._model.records import FitRecord
from .._report.typeset import number
from .._types import Floats, Ints
from ._style import DATA, FAINT, GUIDE, MODEL, Entry, label, legend, literal, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TERMS = 30
_NAMED_PATHS = 8
_NAMED_SURVIVORS = 3
_MAX_PATHS = 300
_MAX_FOLDS = 30


def coefficients(ax: Axes, fit: FitRecord, target: int, level: float, max_terms: int) -> None:
    table = coefficient_table(fit, level)
    first = int(fit.estimate.intercept and len(table.names) > 1)  # the intercept shows only if it is alone
    t = table.t[first:, target]
    tested = not np.isnan(t).all()
    importance = np.abs(t if tested else table.coef[first:, target])
    chosen = first + np.sort(np.argsort(-importance, kind="stable")[:max_terms])
    coef = table.coef[chosen, target]
    lower = table.lower[chosen, target]
    upper = table.upper[chosen, target]

    rows = np.arange(len(chosen))
    ax.axvline(0.0, color=GUIDE, lw=0.8)
    ax.hlines(rows, lower, upper, color=DATA)
    ax.plot(coef, rows, "o", color=DATA, ms=4)
    size = "small" if len(rows) <= 20 else "x-small"
    ax.set_yticks(rows, literal(*(table.names[j] for j in chosen)), parse_math=False, fontsize=size)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.grid(axis="y", color="#ececec")
    ax.set_axisbelow(True)
    # Units differ, so a coefficient that matters may sit on the zero line, and its dot may hide its interval.
    for row, (value, half_width) in enumerate(zip(coef, upper - coef, strict=True)):
        text = number(value, 3) + ("" if np.isnan(half_width) else f" ± {number(half_width, 2)}")
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize=size)

    title = "Coefficients"
    if len(chosen) < len(t):
        title = f"The {len(chosen)} {'most significant' if tested else 'largest'} of {len(t):,} coefficients"
    x_label = f"Coefficient for {target_name(fit, target)}"
    if tested:
        x_label += f", with {100 * level:g}% interval"
    label(ax, title, x_label, "")


def path(ax: Axes, fit: FitRecord, target: int, scores: CrossValidation) -> None:
    order = np.argsort(scores.candidates)
    x = scores.candidates[order]
    paths = scores.path[order] if fit.schema.vector else scores.path[order, :, target]
    names = fit.names
    if fit.basis is not None:  # the path goes up to the highest candidate, and the fit to the chosen one
        names = power_names(fit.schema.names[0], paths.shape[1])
    named, others = _paths_to_draw(fit, target, x, paths)
    ax.plot(x, paths[:, others], color=FAINT, lw=0.7)
    lines = ax.plot(x, paths[:, named], marker="." if len(x) < 20 else None)
    entries: list[Entry] = list(zip(lines, literal(*(names[j] for j in named), most=24), strict=True))
    entries.append(_mark_choice(ax, fit, target, x))
    legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2, borderaxespad=0)
    title = "Coefficient path"
    if len(names) > _MAX_PATHS:
        title += f" ({_MAX_PATHS} of {len(names):,})"
    label(ax, title, _candidate_name(fit).capitalize(), f"Coefficient for {target_name(fit, target)}")


def _paths_to_draw(fit: FitRecord, target: int, x: Floats | Ints, paths: Floats) -> tuple[Ints, Ints]:
    """Return the coefficients to name, from the largest down, and those to draw faintly."""
    at_choice = np.abs(paths[np.argmax(x == _choice(fit, target))])
    by_size = np.lexsort([-np.abs(paths).max(axis=0), -at_choice])
    priority = np.arange(len(by_size))
    if fit.l1_ratio:  # size depends on a column's unit, so name also those that the penalty removes last
        last_alpha = (x[:, None] * (paths[:, by_size] != 0)).max(axis=0)
        survivors = np.argsort(-last_alpha, kind="stable")[:_NAMED_SURVIVORS]
        priority = np.r_[survivors, np.delete(priority, survivors)]
    return by_size[np.sort(priority[:_NAMED_PATHS])], by_size[priority[_NAMED_PATHS:_MAX_PATHS]]


def cv(ax: Axes, fit: FitRecord, target: int, scores: CrossValidation) -> None:
    order = np.argsort(scores.candidates)
    x = scores.candidates[order]
    mse = scores.mse[order] if scores.mse.ndim == 2 else scores.mse[order, :, target]
    mean = mse.mean(axis=1)
    folds = mse.shape[1]
    entries: list[Entry]
    if len(x) == 1:
        ax.plot(np.arange(1, folds + 1), mse[0], "o", color=DATA)
        ax.locator_params(axis="x", integer=True)
        entries = [(ax.axhline(mean[0], color=MODEL), f"mean {number(mean[0], 4)}")]
        x_label = "Fold"
    else:
        fold_lines = ax.plot(x, mse[:, :_MAX_FOLDS], color=FAINT, lw=0.8)
        (mean_line,) = ax.plot(x, mean, color=DATA, marker="o" if len(x) < 20 else None, ms=4)
        entries = [(mean_line, f"mean of {folds:,} folds"), (fold_lines[0], "one fold")]
        if folds == 1:
            entries = [(mean_line, "all held-out rows")]
        entries.append(_mark_choice(ax, fit, target, x))
        x_label = _candidate_name(fit).capitalize()
        _scale_errors(ax, mean)
    legend(ax, entries, loc="best")
    label(ax, "Cross-validation", x_label, "Held-out mean squared error")


def loss(ax: Axes, fit: FitRecord, target: int, history: Floats) -> None:
    values = history if fit.schema.vector else history[:, target]
    ax.plot(np.arange(1, len(values) + 1), values, color=DATA, marker="o" if len(values) < 40 else None, ms=4)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    _scale_errors(ax, values)
    outcome = "converged" if fit.converged else "not converged"
    label(ax, f"Gradient descent: {outcome}", "Epoch", f"Loss for {target_name(fit, target)}")


def _candidate_name(fit: FitRecord) -> str:
    return "alpha" if fit.degree is None else "degree"


def _choice(fit: FitRecord, target: int) -> float:
    if isinstance(fit.alpha, np.ndarray):
        return float(fit.alpha[target])
    return (fit.alpha or 0.0) if fit.degree is None else fit.degree


def _mark_choice(ax: Axes, fit: FitRecord, target: int, x: Floats | Ints) -> Entry:
    """Scale the axis of the candidates, and mark the chosen one."""
    if fit.degree is not None:
        ax.locator_params(axis="x", integer=True)
    elif x.all():
        ax.set_xscale("log")
    elif x.any():
        ax.set_xscale("symlog", linthresh=x[x > 0].min())
    mark = ax.axvline(_choice(fit, target), color=MODEL, ls="--", lw=1)
    return mark, f"chosen {_candidate_name(fit)}: {_choice(fit, target):.3g}"


def _scale_errors(ax: Axes, values: Floats) -> None:
    if values.max() > 20 * values.min() > 0:
        ax.set_yscale("log")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
