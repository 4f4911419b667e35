"""Every kind of streamed table, made from the parts of a pandas frame."""

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from tests.optional import optional

pl = optional("polars")
duckdb = optional("duckdb")


def as_arrow(parts):
    """Return one table, with a chunk for each part."""
    whole = pa.Table.from_pandas(pd.concat(parts), preserve_index=False).combine_chunks()
    starts = [sum(map(len, parts[:i])) for i in range(len(parts))]
    return pa.concat_tables(whole.slice(start, len(part)) for start, part in zip(starts, parts, strict=True))


def written(parts, folder):
    paths = [str(folder / f"{number}.parquet") for number in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        part.to_parquet(path, index=False, row_group_size=max(len(part) // 3, 1))
    return paths


class CStream:
    """A stream from a library that we do not know."""

    def __init__(self, reader):
        self._reader = reader

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


class Again:
    """An iterable that is no list: each read calls a function."""

    def __init__(self, frames):
        self._frames = frames

    def __iter__(self):
        return iter(self._frames())


REREADABLE = {
    "LazyFrame": lambda parts, folder: pl.scan_parquet(written(parts, folder)),
    "DuckDB": lambda parts, folder: duckdb.connect().read_parquet(written(parts, folder)),
    "dataset": lambda parts, folder: ds.dataset(written(parts, folder), schema=as_arrow(parts).schema),
    "filtered dataset": lambda parts, _: ds.dataset(as_arrow(parts)).filter(ds.scalar(True)),
    "list of frames": lambda parts, _: list(parts),
    "iterable": lambda parts, _: Again(lambda: parts),
}
READ_ONCE = {
    "RecordBatchReader": lambda parts, _: as_arrow(parts).to_reader(),
    "C stream": lambda parts, _: CStream(as_arrow(parts).to_reader()),
    "pandas iterator": lambda parts, _: iter(parts),
    "Polars iterator": lambda parts, _: (pl.from_arrow(batch) for batch in as_arrow(parts).to_batches()),
    "Arrow iterator": lambda parts, _: iter(as_arrow(parts).to_batches()),
}
SCANNERS = {
    "scanner": lambda parts, _: ds.dataset(as_arrow(parts)).scanner(),
    "scanner of batches": lambda parts, _: ds.Scanner.from_batches(as_arrow(parts).to_reader()),
}
STREAMS = REREADABLE | READ_ONCE | SCANNERS
