"""Many fits as a table, and as text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._model.fits import FitsRecord
from .._model.schema import Schema
from .._types import Array, Ints, Labels
from .typeset import Section, counted, number, printable, shortened

if TYPE_CHECKING:
    import pandas as pd

_ENDS = 5  # fits that are printed from each end
_MAX_TERMS = 6
_MAX_TARGETS = 3


def distinct(names: Iterable[str]) -> list[str]:
    """Give an underscore to a name that is taken, as by a column called r2."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "_"
        seen[name] = None
    return list(seen)


def headings(schema: Schema, intercept: bool, before: Sequence[str]) -> list[str]:
    """Name the columns of a table: those ``before``, and then those of `columns`."""
    terms = ("Intercept", *schema.names) if intercept else schema.names
    each = [*terms, *(f"{term}_stderr" for term in terms), "r2"]
    if not schema.vector:
        each = [f"{target}:{name}" for target in schema.targets for name in each]
    return distinct([*before, *each, "n_rows"])


def columns(parameters: Array, stderr: Array, r2: Array, n_rows: Array, intercept: bool) -> list[Array]:
    """Return for each target the parameters, their standard errors and R²; and then the count."""
    terms = range(0 if intercept else 1, parameters.shape[1])
    found = []
    for t in range(r2.shape[1]):
        found += [values[:, j, t] for values in (parameters, stderr) for j in terms]
        found.append(r2[:, t])
    return [*found, n_rows]


def index_names(fits: FitsRecord) -> tuple[str, ...]:
    return ("row",) if fits.groups is None else fits.key_names


def index_columns(fits: FitsRecord) -> tuple[Array, ...]:
    if fits.groups is not None:
        return fits.groups.labels
    assert fits.windows is not None
    return (fits.windows.positions,)


def frame(fits: FitsRecord) -> pd.DataFrame:
    """Return a pandas frame, or a Dask frame of results that are lazy."""
    names = headings(fits.schema, fits.intercept, index_names(fits))
    arrays = [*index_columns(fits), fits.parameters, fits.stderr, fits.r2, fits.n_rows]
    if isinstance(fits.parameters, np.ndarray):
        return _frame(names, fits.intercept, *arrays)
    import dask.dataframe as dd
    from dask.delayed import delayed

    empty = [np.empty((0, *array.shape[1:]), array.dtype) for array in arrays]
    bands = zip(*(array.to_delayed(optimize_graph=False).ravel() for array in arrays), strict=True)

    parts = [delayed(_frame)(names, fits.intercept, *band) for band in bands]
    return dd.from_delayed(parts, meta=_frame(names, fits.intercept, *empty))


def _frame(names: list[str], intercept: bool, *arrays: Array) -> pd.DataFrame:
    import pandas as pd

    *keys, parameters, stderr, r2, n_rows = arrays
    index = pd.Index(keys[0], name=names[0], tupleize_cols=False)
    if len(keys) > 1:
        index = pd.MultiIndex.from_arrays(keys, names=names[: len(keys)])
    values = columns(parameters, stderr, r2, n_rows, intercept)
    return pd.DataFrame(dict(zip(names[len(keys) :], values, strict=True)), index=index)


def label_texts(labels: Sequence[Labels], places: Ints) -> list[str]:
    return [", ".join(_label_text(column[place]) for column in labels) for place in places]


def _label_text(label: object) -> str:
    return str(np.datetime_as_string(label, unit="auto") if isinstance(label, np.datetime64) else label)


def _title(fits: FitsRecord) -> str:
    what = "Least squares" if fits.alpha is None else f"Ridge regression (alpha = {fits.alpha:g})"
    targets = fits.schema.targets
    title = f"{what} of {', '.join(shortened(targets[:_MAX_TARGETS]))}"
    if len(targets) > _MAX_TARGETS:
        title += ", …"
    if fits.windows is not None:
        title += f" over {fits.windows.window}"
        if fits.windows.forgetting < 1:
            title += f", with forgetting {fits.windows.forgetting:g}"
    if fits.key_names:
        title += f" for each {' and '.join(shortened(fits.key_names))}"
    return title


def sections(fits: FitsRecord, whole: str = "table()") -> list[Section]:
    """Lay out the first and the last fits, of the first target. Nothing that is lazy is computed.

    ``whole`` is what gives the reader every fit.
    """
    title = _title(fits)
    if not isinstance(fits.parameters, np.ndarray):
        return [
            Section(title=title, before=["The results are lazy. Compute coef or table(), or call compute()."])
        ]

    count = len(fits.parameters)
    facts = [counted(count, "window" if fits.groups is None else "group")]
    if fits.groups is not None:
        facts.append(counted(int(fits.n_rows.sum()), "row"))
    if fits.weights_name is not None:
        facts.append(f"weights '{shortened([fits.weights_name])[0]}'" if fits.weights_name else "weighted")
    if fits.n_dropped:
        facts.append(f"{counted(fits.n_dropped, 'row')} left out for a missing value")
    if fits.cov_type is not None:
        facts.append(f"{fits.cov_type} standard errors")
    after = f"{whole} has every fit, with its standard errors."
    if len(fits.schema.targets) > 1:
        after = f"These are the fits of the first target; {after}"
    return [Section(title=title, before=["; ".join(facts)], table=_ends(fits), after=[after])]


def _ends(fits: FitsRecord) -> list[list[str]]:
    count = len(fits.parameters)
    places = np.arange(count) if count <= 2 * _ENDS else np.r_[:_ENDS, count - _ENDS : count]
    terms = np.arange(0 if fits.intercept else 1, fits.parameters.shape[1])[:_MAX_TERMS]
    names = [("Intercept", *fits.schema.names)[j] for j in terms]
    header = [", ".join(index_names(fits)), *map(printable, shortened(names, 16)), "R²", "rows"]
    rows = []
    for place, label in zip(places, shortened(label_texts(index_columns(fits), places)), strict=True):
        values = map(number, fits.parameters[place, terms, 0])
        rows.append([label, *values, f"{fits.r2[place, 0]:.4f}", f"{fits.n_rows[place]:,}"])
    if count > len(places):
        rows.insert(_ENDS, ["...", *[""] * (len(header) - 1)])
    return [header, *rows]
