"""The columns that Hive folders, such as year=2013, give the files within them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ..buffers import text_array, zero_indices
from .base import CODED, Column, Request, Spelling, Use
from .choices import Choice
from .labelled_totals import is_total
from .options import ReadOptions
from .parts import DeferredBatch, Part, PendingBatch, RawBatch
from .totals import totals_error

_SPELLING = ReadOptions(decimal=".", na_values=())


class HiveColumns:
    """For each key that is not among the ``stored`` columns, a value for each file."""

    def __init__(self, paths: Sequence[str], stored: Collection[str]) -> None:
        self._paths = paths
        self._texts: dict[str, list[str | None]] = {}
        keys_of = cache(_keys_of)
        for position, path in enumerate(paths):
            for key, text in keys_of(os.path.dirname(path)).items():
                if key in stored:
                    continue
                if key not in self._texts:
                    self._texts[key] = [None] * len(paths)
                self._texts[key][position] = text

    @property
    def names(self) -> list[str]:
        return list(self._texts)

    @property
    def varying(self) -> list[str]:
        return [name for name, texts in self._texts.items() if len(set(texts)) > 1]

    def refuse_totals(self, choices: Mapping[str, Choice]) -> None:
        """Refuse a folder of totals that would be fitted with other folders."""
        for name, texts in self._texts.items():
            fitted = {text or "" for text in texts if choices.get(name, Choice()).admits(text or "")}
            for text in sorted(filter(_names_total, fitted)) if len(fitted) > 1 else ():
                problem = (
                    f"The folder {name}={text} of {self._paths[texts.index(text)]!r} looks like one of totals"
                )
                raise totals_error(problem, has_label=True)

    def column(self, name: str) -> Column | None:
        from .cells import guess_column

        return guess_column(text_array(self._texts[name]), Spelling(_SPELLING, "."))

    def values(self, name: str, use: Use) -> pa.Array:
        """Return a column's value for each file."""
        from .cells import Cells

        texts = self._texts[name]
        if None in texts:
            raise ValueError(
                f"{self._paths[texts.index(None)]!r} lies in no folder {name}=…, as the other files do."
            )
        spelt = text_array(texts)
        cells = Cells(
            name=name,
            sample=lambda: spelt,
            options=_SPELLING,
            decimal=".",
            where=lambda row: f"in the folder of {self._paths[row]!r}",
        )
        values = cells.read(spelt, use)
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _names_total(text: str) -> bool:
    return is_total(text) or (
        is_total(text, "all|overall") and text != "ALL"
    )  # the Albanian lek, or a ticker


def _keys_of(folder: str) -> dict[str, str]:
    """Return the keys in a folder's path. A missing value is empty."""
    keys = {}
    for name in Path(folder).parts:
        key, equals, text = name.partition("=")
        if key and equals:
            keys[unquote(key)] = "" if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
    return keys


def without(request: Request, names: Collection[str]) -> Request:
    return replace(request, uses={name: use for name, use in request.uses.items() if name not in names})


class WithConstants(Part):
    """A part, with columns that have one value throughout. Each is given as an array of that one value."""

    def __init__(self, part: Part, constants: Mapping[str, pa.Array]) -> None:
        self._part = part
        self._constants = constants
        self.size = part.size
        self.n_rows = part.n_rows

    def counted(self, request: Request, threads: int) -> Part:
        return WithConstants(self._part.counted(request, threads), self._constants)

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        for pending in self._part.batches(without(request, self._constants)):
            yield DeferredBatch(read=partial(self._read, request, pending), n=pending.n)

    def _read(self, request: Request, pending: PendingBatch) -> RawBatch:
        batch = pending.read()
        columns = dict(batch.columns)
        for name, constant in self._constants.items():
            if request.uses[name] in CODED:
                columns[name] = pa.DictionaryArray.from_arrays(zero_indices(batch.n), constant, safe=False)
            else:
                columns[name] = pa.repeat(constant[0], batch.n)
        return replace(batch, columns=columns)
