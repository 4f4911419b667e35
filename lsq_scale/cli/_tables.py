"""Writing tables to a CSV or Parquet file."""

import io
import os
import re
from collections.abc import Callable, Iterable
from typing import BinaryIO

import click
import pyarrow as pa

from .._report.spreadsheet import FORMULA, NUMBER, in_spreadsheet
from .._sources.arrow_labels import dictionary_encoded, is_spelt_out, levels_of
from .._sources.buffers import as_one_array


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


def _as_text(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Do as `in_spreadsheet` does, to a whole column."""
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_duration(kind):  # Arrow would write the ticks without their unit.
        column = pc.binary_join_element_wise(column.cast(pa.string()), kind.unit, "")
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        return column
    if isinstance(kind, pa.BaseExtensionType) and is_spelt_out(kind):  # UUIDs and periods
        encoded = dictionary_encoded(as_one_array(column))
        return pa.chunked_array([pa.array(levels_of(encoded.dictionary), pa.string()).take(encoded.indices)])
    try:
        text = column.cast(pa.string())
    except pa.ArrowInvalid:
        raise ValueError(
            f"Column {name!r} holds bytes that are no text, which CSV cannot hold. Write Parquet."
        ) from None
    runs = pc.match_substring_regex(text, FORMULA)
    if not pc.any(runs).as_py():
        return text
    runs = pc.and_not(runs, pc.match_substring_regex(text, NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _heading(name: str) -> str:
    """Quote a name with a character that a reader could take for a separator, an end of line or a comment.

    The csv module would leave a semicolon or a tab bare, and before Python 3.13 a carriage return too.
    """
    plain = name.isprintable() and name == name.strip() and not set(name) & set(',;|"#')
    return name if plain else '"' + name.replace('"', '""') + '"'


def _write_csv(file: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    from pyarrow.csv import WriteOptions, write_csv

    for field in schema:
        if pa.types.is_nested(field.type):
            raise ValueError(
                f"Column {field.name!r} is of type {field.type}, which CSV cannot hold. Write Parquet."
            )
    names = map(in_spreadsheet, schema.names)
    file.write((",".join(map(_heading, names)) + "\n").encode())
    for table in tables:
        lines = io.BytesIO()
        write_csv(
            pa.table(list(map(_as_text, table.column_names, table.columns)), table.column_names),
            lines,
            WriteOptions(include_header=False),
        )
        text = lines.getvalue()
        if len(schema) == 1:  # Readers skip a blank line, which would move every later row up.
            text = re.sub(b"\n(?=\n)", b'\n""', b"\n" + text)[1:]
        file.write(text)


_WRITERS = {
    **dict.fromkeys(("", ".csv", ".txt"), _write_csv),
    **dict.fromkeys((".parquet", ".parq", ".pq"), _write_parquet),
}
