"""``fit --by`` and ``fit --window``: many fits, written as a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast

import click
import numpy as np
import pyarrow as pa

from .. import Fits, ols_by, ols_rolling
from .._api.arguments import DEFAULTS, Options
from .._api.by import Results
from .._api.fits import fits_record_of
from .._api.ols_rolling import OpenedRolling, open_rolling
from .._formula.source import FormulaSource
from .._methods.grouped.labels import by_key
from .._methods.rolling.fit import Fitted, in_turn
from .._methods.rolling.series import TIME
from .._report.fits import columns, headings, index_columns, index_names
from .._report.typeset import counted
from .._storage.atomic import replacing
from .._types import Labels
from ._console import note, result, standard_output
from ._results import render
from ._tables import writer_for
from ._wording import flag

_AT_ONCE = 2**17  # fits

_OF_GROUPS = ("by", "cov", "penalty", "alpha", "scheduler")
_OF_WINDOWS = ("by", "window", "time", "min_rows", "forgetting")


@dataclass(frozen=True, kw_only=True)
class Outputs:
    table: str | None
    """A file, or "-" for standard output."""
    save: str | None
    as_json: bool


def keywords_of(given: dict[str, Any]) -> dict[str, Any]:
    """Turn the flags that were set into the library's keywords. One that would have no effect is refused."""
    rolling = "window" in given
    for name in given:
        if name not in DEFAULTS and name not in (_OF_WINDOWS if rolling else _OF_GROUPS):
            needed = name in _OF_WINDOWS
            reason = "needs --window" if needed else f"does not go with {'--window' if rolling else '--by'}"
            raise click.UsageError(f"{flag(name)} {reason}.")
    keywords = {name: value for name, value in given.items() if name not in ("scheduler", "penalty")}
    if "by" in given:
        keywords["by"] = list(dict.fromkeys(given["by"]))
    if given.get("window") == "all":
        keywords["window"] = None
    if given.get("cov") in ("HAC", "DK"):
        raise click.UsageError(f"--cov {given['cov']} does not go with --by.")
    if given.get("penalty", "ridge") != "ridge":
        raise click.UsageError(f"--penalty {given['penalty']} does not go with --by.")
    if "penalty" in given:
        if "cov" in given:
            raise click.UsageError("--cov is for plain least squares, and does not go with --penalty.")
        keywords["alpha"], *others = sum(given.get("alpha", ()), ()) or (1.0,)
        if others:
            raise click.UsageError("--alpha takes one value with --by.")
    elif "alpha" in given:
        raise click.UsageError("--alpha needs --penalty ridge.")
    return keywords


def check_table(outputs: Outputs) -> None:
    if outputs.table == "-" and outputs.as_json:
        raise click.UsageError("--json and --output - would both write to standard output.")
    writer_for("--output", None if outputs.table == "-" else outputs.table)


def fit_many(formula: str, paths: Sequence[str], keywords: dict[str, Any], outputs: Outputs) -> None:
    """Write the table: to standard output, unless something else is asked for."""
    held = outputs.save is not None or outputs.as_json
    table = outputs.table or (None if held else "-")
    if "window" in keywords and not held:
        _write(_streamed(formula, paths, keywords), table, "window")
        return
    fits = (ols_rolling if "window" in keywords else ols_by)(formula, list(paths), **keywords)
    try:  # A full disk must not cost the user all that took so long to compute.
        if outputs.save is not None:
            fits.save(outputs.save)
    finally:
        if table is not None:
            _write(_held(fits), table, "window" if "window" in keywords else "group")
        if table != "-":
            result(render(fits, outputs.as_json))


def _write(tables: Iterator[pa.Table], path: str | None, noun: str) -> None:
    path = None if path == "-" else path
    first = next(tables)
    rows = 0

    def uniform(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        nonlocal rows
        for table in tables:
            rows += len(table)
            yield table.cast(first.schema)

    with standard_output() if path is None else replacing(path) as file:
        writer_for("--output", path)(file, first.schema, uniform(chain([first], tables)))
    note(f"Wrote the fits of {counted(rows, noun)}.")


def _held(fits: Fits) -> Iterator[pa.Table]:
    record = fits_record_of(fits)
    names = headings(record.schema, record.intercept, index_names(record))
    keys = [_labels(labels) for labels in index_columns(record)]
    values = columns(record.parameters, record.stderr, record.r2, record.n_rows, record.intercept)
    for start in range(0, len(fits), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        yield pa.table([*(key[some] for key in keys), *(_numbers(column[some]) for column in values)], names)


def _streamed(formula: str, paths: Sequence[str], keywords: dict[str, Any]) -> Iterator[pa.Table]:
    """Yield the fits of windows beside each row's position, group and time, as they are made."""
    options = cast(Options, {name: value for name, value in keywords.items() if name in DEFAULTS})
    time = keywords.get("time")
    opened = open_rolling(
        formula,
        list(paths),
        window=keywords["window"],
        by=keywords.get("by"),
        time=time,
        min_rows=keywords.get("min_rows"),
        forgetting=keywords.get("forgetting", 1.0),
        options=options,
    )
    data = opened.data
    names = headings(
        data.schema, data.intercept, ["row", *opened.by.names, *([] if time is None else [time])]
    )
    for fitted in in_turn(data, opened.by.keys, opened.rolling):
        results = Results.of(fitted.table.T, opened.rolling.model)
        values = columns(results.parameters, results.stderr, results.r2, results.n_rows, data.intercept)
        keys = _keys(opened, fitted, with_time=time is not None)
        yield pa.table([fitted.table[-2].astype(np.int64), *keys, *map(_numbers, values)], names)


def _keys(opened: OpenedRolling, fitted: Fitted, with_time: bool) -> list[pa.Array]:
    """Return each row's labels and its time; nulls for a row that is in no window."""
    source = opened.data.source
    assert isinstance(source, FormulaSource)
    series = fitted.series
    absent = series.key.codes < 0
    codes = pa.array(series.key.codes, mask=absent)
    names = opened.by.keys
    found = []
    if names:
        levels = by_key(series.key.levels, len(names))
        found = [
            _labels(each, name in source.spelt_keys).take(codes)
            for name, each in zip(names, levels, strict=True)
        ]
    if with_time:
        times = np.zeros(series.n, dtype="M8[ns]") if series.times is None else series.times
        rows = pa.array(np.arange(series.n), mask=absent)
        found.append(_labels(times, TIME in source.spelt_keys).take(rows))
    return found


def _labels(labels: Labels, as_text: bool = False) -> pa.Array:
    """Labels from CSV cells are best written as text, since a later row may show that they are no numbers."""
    if labels.dtype == object:
        return pa.array(list(map(str, labels)), pa.string())
    return pa.array(labels).cast(pa.string()) if as_text else pa.array(labels)


def _numbers(values: Labels) -> pa.Array:
    return pa.array(values, from_pandas=True)
