"""Writing a fit's fixed effects to a file."""

from collections.abc import Iterator

import click
import pyarrow as pa

from .._formula.effects import effects_in
from .._model.records import FitRecord
from .._report.effects import effect_values
from .._storage.atomic import replacing
from ._tables import writer_for

_AT_ONCE = 2**17  # levels


def check_effects(formula: str, path: str | None, plot: str | None) -> None:
    absorbs = "|" in formula and effects_in(formula)
    if absorbs and plot is not None:
        raise click.UsageError("--plot does not go with fixed effects.")
    if path is not None:
        if not absorbs:
            raise click.UsageError('--effects needs a formula with fixed effects, such as "y ~ a | firm".')
        writer_for("--effects", path)


def write_effects(fit: FitRecord, path: str) -> None:
    """Write a row for each level of each key. The levels are text, since the keys' types may differ."""
    names = ["effect"] if fit.schema.vector else [f"effect_{target}" for target in fit.schema.targets]
    schema = pa.schema(
        [("key", pa.string()), ("level", pa.string()), *((name, pa.float64()) for name in names)]
    )

    def tables() -> Iterator[pa.Table]:
        assert fit.effects is not None
        for key, values in zip(fit.effects.keys, effect_values(fit), strict=True):
            for start in range(0, len(values), _AT_ONCE):
                some = slice(start, start + _AT_ONCE)
                labels = zip(*(column[some].tolist() for column in key.levels), strict=True)
                levels = [":".join(map(str, level)) for level in labels]
                yield pa.table([[key.name] * len(levels), levels, *values[some].T], schema=schema)

    with replacing(path) as file:
        writer_for("--effects", path)(file, schema, tables())
