"""From paths, globs and folders to a list of data files."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

Format = Literal["Parquet", "CSV"]

_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.I)
_CSV = re.compile(r"\.(csv|tsv|tab|psv|txt|dat)(\.(gz|bz2|zst|lz4))?$", re.I)
_NOTES = re.compile(
    r"^(readme|license)(\.\w+)?$|\.(md|crc|json|ya?ml|toml|log|py|ipynb|pdf|png|jpe?g|svg|html|lsq)$", re.I
)
_FOREIGN = re.compile(
    r"\.(xls[xmb]?|ods|zip|xz|7z|snappy|deflate|tar|tgz|tar\.gz|feather|arrow|orc|jsonl?|np[yz]|h5)$", re.I
)
_WRITERS_OWN = re.compile(r"_(SUCCESS|temporary|(common_)?metadata|(started|committed)_\d+)")


def find_files(given: Sequence[str | os.PathLike[str]]) -> tuple[list[str], Format]:
    """Return absolute paths, in the order given and by name within a glob or folder, and their format."""
    if not given:
        raise ValueError("The list of paths is empty.")
    paths = [os.fspath(path) for path in given]
    # A shell expands data/* to the markers of Spark and Dask too.
    paths = [path for path in paths if not _WRITERS_OWN.fullmatch(Path(path).name)] or paths
    found = [(os.path.abspath(file), path) for path in paths for file in _expand(path)]
    _refuse_overlap(found)
    files = [file for file, _ in found]
    examples = {_format(file): file for file in files}
    if len(examples) > 1:
        raise ValueError(
            f"The data mixes Parquet, such as {examples['Parquet']!r}, with CSV, such as "
            f"{examples['CSV']!r}. Choose one with a glob, such as *.parquet."
        )
    return files, next(iter(examples))


def _refuse_overlap(found: Sequence[tuple[str, str]]) -> None:
    """Refuse a file that two different paths lead to. To repeat one path is to ask for its rows again."""
    first: dict[str, str] = {}
    for file, path in found:
        if first.setdefault(file, path) != path:
            raise ValueError(
                f"Both {first[file]!r} and {path!r} lead to {file!r}, whose rows would count twice. "
                "Leave one out."
            )


def _refuse_delta(files: Sequence[str]) -> None:
    nearest = {Path(folder).absolute() for folder in set(map(os.path.dirname, files))}
    for folder in nearest.union(*(each.parents for each in nearest)):
        if os.path.exists(folder / "_delta_log"):
            raise ValueError(
                f"{str(folder)!r} is a Delta table, whose folder also holds deleted rows. "
                "Pass a list of its current files."
            )


def _expand(path: str) -> list[str]:
    if re.match(r"[a-z][a-z0-9+]+://", path, re.I):
        raise ValueError(
            f"{path!r} is a URL, and only local paths are read. Mount or download the files, or pass a "
            "Dask frame that reads them."
        )
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        found = list(_below(path, ()))
    elif os.path.lexists(path):
        return [path]
    elif not glob.has_magic(path):
        raise ValueError(f"There is no file or folder {path!r}.")
    else:
        fixed = Path(path).parts
        matches = [
            match
            for match in glob.glob(path, recursive=True)
            if not any(_is_marker(name) and not _is_asked_for(name, fixed) for name in Path(match).parts)
        ]
        # "**" matches a folder and the files in it too.
        files = (file for match in matches for file in _files_of(match))
        found = list(dict.fromkeys(map(os.path.normpath, files)))
    if not found:
        raise ValueError(f"No data files were found at {path!r}.")
    _refuse_delta(found)
    return sorted(found, key=_natural)


def _is_marker(name: str) -> bool:
    """Tell whether a name is hidden, a writer's marker such as _SUCCESS, or an editor's lock file."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _is_asked_for(name: str, pattern: Sequence[str]) -> bool:
    return any(part[:1] == name[:1] and fnmatch(name, part) for part in pattern)


def _files_of(path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    if os.path.isdir(path):
        yield from _below(path, above)
    elif not _NOTES.search(os.path.basename(path)):
        yield path


def _below(folder: str, above: tuple[str, ...]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that is being listed
        return
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise unreadable(folder, error) from error
    for name in names:
        if not _is_marker(name):
            yield from _files_of(os.path.join(folder, name), (*above, real))


def _natural(path: str) -> list[list[str | int]]:
    """Sort part.2 before part.10."""
    return [
        [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", name))] + [-1, name]
        for name in Path(path).parts
    ]


def _format(file: str) -> Format:
    if not os.path.isfile(file):
        raise ValueError(
            f"{file!r} is not a regular file. The data may be read more than once: save it first."
        )
    if _PARQUET.search(file):
        return "Parquet"
    if _CSV.search(file):
        return "CSV"
    if _FOREIGN.search(file):
        raise ValueError(f"{file!r} is neither Parquet nor CSV. Convert or unpack it, or leave it out.")
    try:
        with open(file, "rb") as stream:
            return "Parquet" if stream.read(4) == b"PAR1" else "CSV"
    except OSError as error:
        raise unreadable(file, error) from error


def compression(file: str) -> str | None:
    return _COMPRESSION.get(os.path.splitext(file)[1].lower())


def file_size(file: str) -> int:
    try:
        return os.path.getsize(file)
    except OSError as error:
        raise unreadable(file, error) from error


def file_bytes(file: str) -> bytes:
    try:
        with open(file, "rb") as stream:
            return stream.read()
    except OSError as error:
        raise unreadable(file, error) from error


def unreadable(path: str, error: BaseException) -> ValueError:
    reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0][:300]
    return ValueError(f"{path!r} cannot be read, or is damaged: {reason}")
