"""Stata's files, which pandas reads some rows at a time.

pandas has no public way to the count of rows, or from a variable to its type and its labels: hence `_nobs`,
`_typlist` and `_lbllist`.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd
import pyarrow as pa
from pandas.io.stata import StataReader

from .arrow import describe
from .base import Column, Request, locate
from .batch import Places
from .labelled_totals import LABELS
from .parts import Part, PendingBatch, RawBatch
from .storage import DataFile, open_seekable, unreadable
from .stretch import VALUE_LABELS, searched
from .typed import StoredFile
from .words import have_word

_SAMPLE_ROWS = 10_000
_READ_VALUES = 2**21  # all the columns of a row are read, whichever are wanted


@contextmanager
def _opened(file: DataFile) -> Iterator[StataReader]:
    try:
        with (
            open_seekable(file, in_order=True) as source,
            StataReader(source, convert_categoricals=False) as reader,
        ):
            reader.variable_labels()  # reads the header
            yield reader
    except (ValueError, IndexError, struct.error) as error:
        if repr(file.path) in str(error):
            raise
        raise unreadable(file.path, error) from error


def _value_labels(file: DataFile) -> dict[str, Mapping[int, str]]:
    """Return the labels of each variable that has some."""
    with _opened(file) as reader:
        sets = reader.value_labels()
        pairs = zip(reader.variable_labels(), reader._lbllist, strict=True)
        return {name: _kept_apart(sets[labels]) for name, labels in pairs if labels in sets}


def _texts(reader: StataReader) -> list[str]:
    """Return the variables of text. The type of each is its width, or "Q" if it has none."""
    pairs = zip(reader.variable_labels(), reader._typlist, strict=True)
    return [name for name, kind in pairs if isinstance(kind, int) or kind == "Q"]


def _kept_apart(labels: Mapping[int, str]) -> dict[int, str]:
    """Add its code to a label that several codes share, as counties share a name."""
    counts = Counter(labels.values())
    return {code: label if counts[label] == 1 else f"{label} ({code})" for code, label in labels.items()}


def _are_labelled(values: pd.Series, labels: Mapping[int, str]) -> bool:
    return bool(values.dropna().isin(list(labels)).all())


def _wants_labels(request: Request, name: str) -> bool:
    """Tell whether a category goes by its labels: as the model's levels do, or else as in the first file."""
    if request.uses[name] == "text":
        return True
    if name in request.levels:
        return any(isinstance(level, str) for level in request.levels[name])
    return name in request.first and request.first[name].kind == "text"


def _may_label_totals(labels: Mapping[str, Mapping[int, str]]) -> list[str]:
    """Return the variables that have a value label such as "Total"."""
    return searched([name for name in labels if any(have_word(labels[name].values(), LABELS))])


def _as_arrow(values: pd.Series, labels: Mapping[int, str] | None) -> pa.Array:
    if labels is not None:
        encoded = pa.array(values, from_pandas=True).dictionary_encode()
        names = [labels.get(code, f"{code:.15g}") for code in encoded.dictionary.to_pylist()]
        return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(names, pa.string()))
    if pd.api.types.is_string_dtype(values):
        values = values.mask(values == "")  # Stata's missing text
    return pa.array(values, from_pandas=True)


@dataclass(frozen=True)
class StataFile(StoredFile):
    @cached_property
    def _sample(self) -> pd.DataFrame:
        with _opened(self.file) as reader:
            rows = _READ_VALUES // max(len(reader.variable_labels()), 1)
            if not reader._nobs:
                return pd.DataFrame(columns=list(reader.variable_labels()))
            return reader.read(min(rows, _SAMPLE_ROWS))

    @cached_property
    def _labels(self) -> dict[str, Mapping[int, str]]:
        return _value_labels(self.file)

    @cached_property
    def _partly_labelled(self) -> set[str]:
        """It takes all rows to tell: an age may be "not asked" throughout a survey's first wave."""
        found: set[str] = set()
        with _opened(self.file) as reader:
            for _ in range(0, reader._nobs, len(self._sample)):
                rows = reader.read(len(self._sample), columns=list(self._labels))
                found.update(name for name in rows if not _are_labelled(rows[name], self._labels[name]))
        return found

    @cached_property
    def names(self) -> list[str]:
        return list(self._sample.columns)

    @property
    def ordinary(self) -> list[str]:
        # pandas saves a frame's index as the first variable.
        has_index = self.names[:1] == ["index"] and self._sample["index"].dtype.kind == "i"
        return self.names[has_index:]

    def column(self, name: str) -> Column | None:
        """A variable is a category if all its values have labels, and not just a few such as 99."""
        values = self._sample[name]
        labels = self._labels.get(name)
        if not len(values):
            return None
        if labels is not None and _are_labelled(values, labels) and name not in self._partly_labelled:
            return Column(kind="text", order=tuple(labels[code] for code in sorted(labels)))
        return describe(name, pa.array(values, from_pandas=True))

    def whole(self) -> Part:
        return _Rows(file=self.file, size=self.file.size)

    def parts(self, request: Request) -> list[Part]:
        return [self.whole().counted(request, threads=1)]


@dataclass(frozen=True, kw_only=True)
class _Rows(Part):
    file: DataFile
    size: float
    n_rows: int | None = None

    def counted(self, request: Request, threads: int) -> Part:
        with _opened(self.file) as reader:
            return replace(self, n_rows=reader._nobs)

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        places = Places.of_file(self.file.path)
        labelled = [name for name in request.uses if _wants_labels(request, name)]
        known = _value_labels(self.file) if labelled or request.labels != "none" else {}
        labels = {name: known[name] for name in labelled if name in known}
        guessed = [name for name in labels if name not in request.keys and name not in request.levels]
        further = _may_label_totals(known) if request.labels != "none" else []
        with _opened(self.file) as reader:
            names = list(reader.variable_labels())
            locate(request.uses, names, places.of_row(0))
            step = max(min(request.batch_rows, _READ_VALUES // max(len(names), 1)), 1)
            total = reader._nobs
            texts = searched(_texts(reader)) if request.labels != "none" else []
            wanted = list(dict.fromkeys([*request.uses, *texts]))
            read = list(dict.fromkeys([*wanted, *further])) or names[:1]
            for start in range(0, total, step):
                n = min(step, total - start)
                rows = reader.read(n, columns=read)
                if len(rows) != n:
                    raise OSError("it is cut short.")
                for name in guessed:
                    if not _are_labelled(rows[name], labels[name]):
                        raise ValueError(
                            f"The variable {name!r} has only labelled values in the first file, but others "
                            f"in {self.file.path!r}. Write I({name} + 0) for a number, or C({name} + 0) for "
                            "its codes as levels."
                        )
                columns = {name: _as_arrow(rows[name], labels.get(name)) for name in wanted}
                columns |= {name + VALUE_LABELS: _as_arrow(rows[name], known[name]) for name in further}
                yield RawBatch(columns=columns, n=n, places=places, size=self.size * n / total)
