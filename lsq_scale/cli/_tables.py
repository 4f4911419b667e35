"""Writing tables to a CSV or Parquet file."""

import io
import os
import re
from collections.abc import Callable, Iterable
from typing import BinaryIO

import click
import pyarrow as pa


def writer_for(flag: str, path: str | None) -> Callable[[BinaryIO, pa.Schema, Iterable[pa.Table]], None]:
    """Choose the format by a file's suffix. Without a file it is CSV."""
    suffix = os.path.splitext(path or "")[1].lower()
    if suffix not in _WRITERS:
        raise click.UsageError(f"{flag} {path} must end in .csv or .parquet, which sets its format.")
    return _WRITERS[suffix]


def _write_parquet(file: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for table in tables:
            writer.write_table(table)


def _heading(name: str) -> str:
    """Quote a name with a character that a reader could take for a separator, an end of line or a comment.

    The csv module would leave a semicolon or a tab bare, and before Python 3.13 a carriage return too.
    """
    plain = name.isprintable() and name == name.strip() and not set(name) & set(',;|"#')
    return name if plain else '"' + name.replace('"', '""') + '"'


def _write_csv(file: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    from pyarrow.csv import WriteOptions, write_csv

    file.write((",".join(map(_heading, schema.names)) + "\n").encode())
    for table in tables:
        lines = io.BytesIO()
        write_csv(table, lines, WriteOptions(include_header=False))
        text = lines.getvalue()
        if len(schema) == 1:  # Readers skip a blank line, which would move every later row up.
            text = re.sub(b"\n(?=\n)", b'\n""', b"\n" + text)[1:]
        file.write(text)


_WRITERS = {
    **dict.fromkeys(("", ".csv", ".txt"), _write_csv),
    **dict.fromkeys((".parquet", ".parq", ".pq"), _write_parquet),
}
