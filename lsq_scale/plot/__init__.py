"""Plots of a fit, on data of any size. They need matplotlib: ``pip install "lsq_scale[plot]"``.

`fitted`, `residuals` and `qq` read the data once, in flat memory. Up to 3,000 rows are drawn as points. More
are counted on a grid, so every row shows and an outlier keeps its place. `overview` draws all that apply
from one read. The others need the fit alone.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

from .._api.arguments import Data, Device, Options, ReadOptions, StorageOptions, check_count, check_level
from .._api.compare import records_by_name
from .._api.fit import Fit, record_of
from .._api.fits import Fits
from .._errors import listing, require
from .._model.cross_validation import CrossValidation
from .._model.records import FitRecord
from . import _of_fit as of_fit
from . import _of_fits as of_fits
from . import _of_rows as of_rows
from ._cloud import Cloud
from ._reading import Clouds, Panel, clouds_of

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["coefficients", "cv", "fitted", "loss", "overview", "path", "qq", "residuals"]


class _Reading(TypedDict, total=False):
    where: str | None
    weights: Data
    device: Device
    threads: int | None
    read_options: ReadOptions | None
    storage_options: StorageOptions | None
    progress: bool | None


def fitted(
    fit: Fit,
    X: Data,
    y: Data = None,
    ax: Axes | None = None,
    *,
    target: int | str = 0,
    **options: Unpack[_Reading],
) -> Axes:
    """Draw a polynomial or a fit of one column over the data, and for any other y against the fitted values.

    It takes one read of the data. Rows with a missing value are left out.

    Parameters
    ----------
    fit : Fit
    X, y
        Any rows, not only those that were fitted. For a formula fit, a table or path, and no y.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.
    target : int or str, default 0
        Which of several targets to show.
    **options
        ``where``, ``weights``, ``device``, ``threads``, ``read_options``, ``storage_options`` and
        ``progress``, as in `lsq_scale.ols`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> x, y = [1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]
    >>> plot.fitted(lsq.ols(x, y), x, y, ax=Figure().add_subplot()).get_title()
    'Data and fit'
    """
    return _of_rows("fitted", fit, X, y, ax, target, options)


def residuals(
    fit: Fit,
    X: Data,
    y: Data = None,
    ax: Axes | None = None,
    *,
    target: int | str = 0,
    **options: Unpack[_Reading],
) -> Axes:
    """Draw the residuals against the fitted values, with their local mean and spread.

    A mean that bends shows a curve that the model misses, and a spread that widens shows unequal variance.
    With ``weights`` the residuals are √w·r. The arguments, the cost and the result are as in `fitted`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> x, y = [1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]
    >>> plot.residuals(lsq.ols(x, y), x, y, ax=Figure().add_subplot()).get_title()
    'Residuals against fitted'
    """
    return _of_rows("residuals", fit, X, y, ax, target, options)


def qq(
    fit: Fit,
    X: Data,
    y: Data = None,
    ax: Axes | None = None,
    *,
    target: int | str = 0,
    **options: Unpack[_Reading],
) -> Axes:
    """Draw the quantiles of the residuals against those of a normal distribution.

    On large data they are right to 1/8,000 of the residuals' range, and the 100 most extreme at each end
    all have a point. The arguments, the cost and the result are as in `fitted`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> x, y = [1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]
    >>> plot.qq(lsq.ols(x, y), x, y, ax=Figure().add_subplot()).get_title()
    'Normal Q-Q'
    """
    return _of_rows("qq", fit, X, y, ax, target, options)


def coefficients(
    fit: Fit | Iterable[Fit] | Mapping[str, Fit],
    ax: Axes | None = None,
    *,
    target: int | str = 0,
    level: float = 0.95,
    max_terms: int = of_fit.MAX_TERMS,
) -> Axes:
    """Draw the coefficients, without the intercept, and their confidence intervals where they have some.

    Several fits, in a list or in a dict by their names, share a row for each term, and have a legend.
    Of more than ``max_terms``, it shows those with the largest t, or the largest of a fit without standard
    errors. ``ax``, ``target`` and the result are as in `fitted`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> x, y = [1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]
    >>> plot.coefficients(lsq.ols(x, y), ax=Figure().add_subplot()).get_title()
    'Coefficients'
    """
    level = check_level(level)
    max_terms = check_count("max_terms", max_terms)
    if isinstance(fit, Fits):
        raise TypeError("Choose the groups or windows to draw, as in {key: fits[key] for key in some_keys}.")
    if isinstance(fit, Iterable):
        records = records_by_name(fit, "plot.coefficients")
        targets = {name: _index(record, target) for name, record in records.items()}
        ax = _axes(ax, height=of_fits.height_for(records.values(), max_terms))
        of_fits.coefficients(ax, records, targets, level, max_terms)
        return ax
    record = _record(fit)
    index = _index(record, target)
    ax = _axes(ax, height=of_fits.height_for([record], max_terms))
    of_fit.coefficients(ax, record, index, level, max_terms)
    return ax


def path(fit: Fit, ax: Axes | None = None, *, target: int | str = 0) -> Axes:
    """Draw a cross-validated fit's coefficients against alpha or the degree.

    It names the largest and, for the lasso, the last to reach zero.
    ``ax``, ``target`` and the result are as in `fitted`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> fit = lsq.polyfit_cv(range(8), [0, 1, 5, 8, 17, 25, 35, 50], range(4), folds=4)
    >>> plot.path(fit, ax=Figure().add_subplot()).get_title()
    'Coefficient path'
    """
    record = _record(fit)
    index = _index(record, target)
    scores = _scores(record, "path")
    ax = _axes(ax)
    of_fit.path(ax, record, index, scores)
    return ax


def cv(fit: Fit, ax: Axes | None = None, *, target: int | str = 0) -> Axes:
    """Draw a cross-validated fit's held-out error against alpha or the degree; for `ols_cv`, by fold.

    ``ax``, ``target`` and the result are as in `fitted`. The error is that of all targets together, unless
    each has its own alpha.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> fit = lsq.polyfit_cv(range(8), [0, 1, 5, 8, 17, 25, 35, 50], range(4), folds=4)
    >>> plot.cv(fit, ax=Figure().add_subplot()).get_title()
    'Cross-validation'
    """
    record = _record(fit)
    index = _index(record, target)
    scores = _scores(record, "cv")
    ax = _axes(ax)
    of_fit.cv(ax, record, index, scores)
    return ax


def loss(fit: Fit, ax: Axes | None = None, *, target: int | str = 0) -> Axes:
    """Draw the loss after each epoch of `gradient_descent`.

    ``ax``, ``target`` and the result are as in `fitted`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> x, y = [1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]
    >>> plot.loss(lsq.gradient_descent(x, y), ax=Figure().add_subplot()).get_title()
    'Gradient descent: converged'
    """
    record = _record(fit)
    index = _index(record, target)
    if fit.history is None:
        raise ValueError(f"plot.loss needs a fit from gradient_descent, but this one is by {fit.method}.")
    ax = _axes(ax)
    of_fit.loss(ax, record, index, fit.history)
    return ax


def overview(
    fit: Fit,
    X: Data,
    y: Data = None,
    figure: Figure | None = None,
    *,
    target: int | str = 0,
    **options: Unpack[_Reading],
) -> Figure:
    """Draw every plot that applies to a fit into one figure, from one read of the data.

    Parameters
    ----------
    fit, X, y, target, **options
        As in `fitted`.
    figure : matplotlib.figure.Figure, optional
        An empty figure, which gets its size and layout here; by default a new one.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import lsq_scale as lsq
    >>> from lsq_scale import plot
    >>> x, y = [1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]
    >>> [ax.get_title() for ax in plot.overview(lsq.ols(x, y), x, y, Figure()).axes]
    ['Data and fit', 'Residuals against fitted', 'Normal Q-Q', 'Coefficients']
    """
    record = _record(fit)
    index = _index(record, target)
    clouds = _read(record, X, y, index, ("fitted", "residuals", "qq"), options)
    # The powers of a polynomial differ too much in size to share an axis, and its curve says more.
    linear = fit.degree is None
    others: list[Callable[[Fit, Axes], Axes]] = []
    if linear:
        others.append(partial(coefficients, target=index))
    if fit.cv is not None:
        others.append(cv)
        if linear and len(fit.cv.candidates) > 1:
            others.append(partial(path, target=index))
    if fit.history is not None:
        others.append(partial(loss, target=index))
    count = len(clouds) + len(others)
    rows = (count + 1) // 2
    figure = figure or require("matplotlib.pyplot", "plot").figure()
    figure.set_size_inches(13, 4.4 * rows)
    figure.set_layout_engine("constrained", hspace=0.06)
    axes = (figure.add_subplot(rows, 2, place) for place in range(1, count + 1))
    for panel, cloud in clouds.items():
        _draw(panel, next(axes), record, index, cloud, options)
    for draw in others:
        draw(fit, next(axes))
    return figure


def _of_rows(
    panel: Panel, fit: Fit, X: Data, y: Data, ax: Axes | None, target: int | str, options: _Reading
) -> Axes:
    record = _record(fit)
    index = _index(record, target)
    if ax is not None:
        _checked_axes(ax)  # before the read, which may be long
    cloud = _read(record, X, y, index, (panel,), options)[panel]
    ax = _axes(ax)
    _draw(panel, ax, record, index, cloud, options)
    return ax


def _draw(panel: Panel, ax: Axes, fit: FitRecord, target: int, cloud: Cloud, options: _Reading) -> None:
    weighted = options.get("weights") is not None
    if panel == "fitted":
        of_rows.fitted(ax, fit, target, cloud)
    elif panel == "residuals":
        of_rows.residuals(ax, fit, target, cloud, weighted)
    else:
        of_rows.qq(ax, cloud, weighted)


def _read(
    fit: FitRecord, X: Data, y: Data, target: int, panels: Sequence[Panel], options: _Reading
) -> Clouds:
    unknown = options.keys() - _Reading.__annotations__.keys()
    if unknown:
        raise TypeError(f"The plot got an unexpected keyword argument {min(unknown)!r}")
    require("matplotlib", "plot")  # before the read, which may be long
    return clouds_of(fit, X, y, target, panels, cast(Options, options))


def _axes(ax: Axes | None, height: float = 4.4) -> Axes:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(figsize=(6.5, height), layout="constrained")[1]
    return _checked_axes(ax)


def _checked_axes(ax: Axes) -> Axes:
    require("matplotlib", "plot")
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def _record(fit: Fit) -> FitRecord:
    if not isinstance(fit, Fit):
        raise TypeError(f"The first argument must be a Fit, not {type(fit).__name__}.")
    return record_of(fit)


def _index(fit: FitRecord, target: int | str) -> int:
    targets = fit.schema.targets
    if isinstance(target, str) and target in targets:
        return targets.index(target)
    if isinstance(target, numbers.Integral) and 0 <= int(target) < len(targets):
        return int(target)
    raise ValueError(f"target must be one of {listing(targets)}, or its position from 0, not {target!r}.")


def _scores(fit: FitRecord, name: str) -> CrossValidation:
    if fit.cv is None:
        raise ValueError(f"plot.{name} needs a cross-validated fit: from ridge_cv, lasso_cv or polyfit_cv.")
    return fit.cv
