"""From paths, URLs, globs and folders to a list of data files."""

from __future__ import annotations

import glob
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ..._errors import listing
from ..._execution.threads import in_order
from ..._messages import Keyword, Message
from ..._urls import is_url, local_path, was_url, without_secrets
from .formats import Format, identified, is_named_as_data
from .lakes import Folders, LocalFolders, refuse_deleted_rows
from .storage import DataFile, FileSystem, LocalDisk, first_bytes, open_archive, settled_time, unreadable
from .twins import Found, each_once

if TYPE_CHECKING:
    from ..remote.listing import Listing

T = TypeVar("T")

_Listing: TypeAlias = dict[str, Mapping[str, Any]]
"""The path of each file, and what its file system says of it."""

_NOTES = re.compile(
    r"^(readme.*\.txt|(readme|licen[sc]e|notice|changelog|changes|requirements)(\.txt)?|makefile)$"
    r"|\.(md|rst|crc|md5|sha\d*(sum)?|ya?ml|toml|ini|cfg|log|py|ipynb|r|rmd|do|sh|sql|pdf|docx?|pptx?|rtf|png"
    r"|jpe?g|gif|svg|html?|lnk|url|dvc|lsq)$",
    re.I,
)
_MARKERS = re.compile(
    r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\w+)|.*_\$folder\$"  # of writers
    r"|(?i:(eh)?thumbs\.db|desktop\.ini|\$recycle\.bin)|.*:Zone\.Identifier|System Volume Information"
    r"|__MACOSX|Icon\r|lost\+found|@eaDir|__pycache__|(\._|\.~|\.#|~\$).*|#.*#"  # of systems and editors
)
_MAY_BE_DATA = re.compile(r"^(?!readme)([^.]+|.*\.(log|txt))$", re.I)
_RECORDS = re.compile(rb"\s*(\[\s*\{|\{.*\}\s*\n\{)")
_DIGITS = re.compile("([0-9]+)")
_DESCRIPTION = re.compile("schema|meta|manifest|config", re.I)
_SEPARATOR = re.compile(f"[/{re.escape(os.sep)}]")
_MAY_BE_HIDDEN = re.compile(f"{_SEPARATOR.pattern}[_.]")
_UNTOLD_SIZE = 2**26  # stands for that of a large file, where a web server does not tell it

WAITING_THREADS = 16
"""For a look into each of many remote files."""


def find_files(
    given: Sequence[str | os.PathLike[str]], storage_options: Mapping[str, object] | None = None
) -> tuple[list[DataFile], Format]:
    """Return the files, in the order given and by name within a glob or folder, and their format."""
    if not given:
        raise ValueError("The list of paths is empty.")
    paths = [local_path(os.fspath(path)) for path in given]
    # A shell expands data/* to the markers too.
    paths = [path for path in paths if not _MARKERS.fullmatch(os.path.basename(path))] or paths
    listings = _listings([path for path in paths if is_url(path)], storage_options)
    expanded = {path: list(_remote(listings[path]) if path in listings else _local(path)) for path in paths}
    found = [each for path in paths for each in expanded[path]]
    _refuse_lakes(LocalFolders(), [each for each in found if each.file.remote is None])
    if listings:
        from ..remote.folders import RemoteFolders
        from .ahead import start_early

        if found:
            start_early(found[0].file)
        folders = RemoteFolders((each.file.path, listings[url]) for url in listings for each in expanded[url])
        _refuse_lakes(folders, [each for each in found if each.file.remote is not None])
    listed = [each.file for each in found]
    found = _of_each(_with_member, [each for each in found if each.named or _is_data(each)])
    asked = {listings[path].given if path in listings else path for path in paths}
    if empty := asked.difference(each.given for each in found):
        raise ValueError(f"No data files were found at {without_secrets(min(empty))!r}.")
    files = _of_each(lambda each: identified(each.file), each_once(found))
    taken = {each.file.path for each in found}
    _refuse_disguised_data([file for file in listed if file.path not in taken], *files[0])
    examples = {found_format: file.path for file, found_format in files}
    if len(examples) > 1:
        (a, of_a), (b, of_b), *_ = sorted(examples.items(), reverse=True)
        raise ValueError(
            f"The data mixes {a}, such as {of_a!r}, with {b}, such as {of_b!r}. Choose one with a glob, "
            f"such as *{Path(of_a).suffix}."
        )
    return [file for file, _ in files], next(iter(examples))


def _of_each(look: Callable[[Found], T], found: Sequence[Found]) -> list[T]:
    return list(in_order(look, found, WAITING_THREADS if any(each.file.remote for each in found) else 1))


def _refuse_lakes(folders: Folders, found: Sequence[Found]) -> None:
    refuse_deleted_rows(
        folders,
        listed=[each.file.path for each in found if not each.named],
        named=[each.file.path for each in found if each.named and not each.file.path.endswith(".csv")],
    )


def _listings(urls: Sequence[str], options: Mapping[str, object] | None) -> dict[str, Listing]:
    if not isinstance(options, Mapping | None):
        raise TypeError(f"storage_options must be a dict, not of type {type(options).__name__}.")
    if options and not urls:
        raise ValueError(
            Message(Keyword("storage_options"), " applies to URLs only, but the paths are local.")
        )
    if not urls:
        return {}
    from ..remote.listing import list_all

    return list_all(urls, options or {})


def _remote(found: Listing) -> Iterator[Found]:
    listed: _Listing = {}
    for match in found.matches:
        if not any(map(_MARKERS.fullmatch, _unasked(match, found.given))):
            listed.update(_at(found, match, ()))
    for name in sorted(listed, key=_by_name):
        remote = found.file(name)
        file = DataFile(
            path=name,
            size=_UNTOLD_SIZE if remote.entry.size is None else remote.entry.size,
            time=None,
            compression="gzip" if remote.entry.is_gzipped else None,
            remote=remote,
        )
        yield Found(file=file, given=found.given, named=name == found.given, inode=found.store.identity(name))


def _local(given: str) -> Iterator[Found]:
    system = LocalDisk()
    path = os.path.expanduser(given)
    if os.path.lexists(path):
        path = os.path.abspath(path)
        listed = _at(system, path, ())
    elif was_url(path):
        raise ValueError(
            f"{without_secrets(path)!r} is a URL that has lost a slash. Pass it as text, not as a Path."
        )
    elif glob.has_magic(path):
        listed = {}
        for match in glob.glob(path, recursive=True):  # "**" matches a folder and the files in it too
            if not any(map(_MARKERS.fullmatch, _unasked(match, path))):
                listed.update(_at(system, os.path.abspath(match), ()))
    else:
        raise ValueError(f"There is no file or folder {without_secrets(given)!r}.")
    for name in sorted(listed, key=_by_name):
        info = listed[name]
        if info["type"] != "file":
            raise ValueError(
                f"{name!r} is not a regular file. The data may be read more than once: save it first."
            )
        file = DataFile(path=name, size=info["size"], time=info.get("mtime"), status_time=settled_time(info))
        yield Found(file=file, given=given, named=name == path, inode=info.get("ino"))


def _at(system: FileSystem, path: str, above: tuple[str, ...]) -> _Listing:
    """List a file, or the files at every depth of a folder, but for markers and what is hidden."""
    try:
        info = system.info(path)
        if info["type"] != "directory":
            return {path: info}
        entries = system.ls(path, detail=False)
    except OSError as error:
        raise unreadable(path, error) from error
    listed: _Listing = {}
    real = os.path.realpath(path) if isinstance(system, LocalDisk) else path
    if real not in above:  # or it is a link back to a folder that is being listed
        for entry in entries:
            name = os.path.basename(entry.rstrip("/"))
            if not _MARKERS.fullmatch(name) and (not name.startswith(".") or is_named_as_data(name)):
                listed.update(_at(system, entry, (*above, real)))
    return listed


def _unasked(path: str, given: str) -> list[str]:
    """Return the names in a path that the user has neither written nor matched by their first character."""
    asked = Path(given if is_url(given) else os.path.abspath(os.path.expanduser(given))).parts
    return [
        name
        for name in Path(path).parts
        if not any(part[:1] == name[:1] and (part == name or fnmatch(name, part)) for part in asked)
    ]


def _is_data(found: Found) -> bool:
    """Tell whether a file that a folder or glob has led to is to be read. Refuse it where that is unclear."""
    path = found.file.path
    name = os.path.basename(path)
    if _NOTES.search(name):
        return False
    if name.lower().endswith(".json"):  # rows in it are refused for their format
        return not _DESCRIPTION.search(name) and _RECORDS.match(first_bytes(found.file, 2**16)) is not None
    if not _MAY_BE_HIDDEN.search(path):
        return True
    hidden = [part for part in _unasked(path, found.given) if part.startswith(("_", ".")) and "=" not in part]
    if hidden and is_named_as_data(name):
        raise ValueError(
            f"{path!r} looks like data, but some programs pass over a name such as {hidden[0]!r}. Rename it "
            "or move it away, or choose the files with a list or a glob such as [!_]*."
        )
    return not hidden


def _refuse_disguised_data(others: Sequence[DataFile], first: DataFile, found: Format) -> None:
    """Refuse a file such as run2.log or changes.txt, if it starts as the first file of the data does.

    Most of the headings are enough, in any order and with any separator.
    """
    others = [file for file in others if _MAY_BE_DATA.search(os.path.basename(file.path))]
    if not others:
        return

    def start(file: DataFile) -> set[bytes]:
        line = b"".join(first_bytes(file, 2**12 if found == "CSV" else 4).splitlines()[:1])
        return {field.strip(b' "') for field in re.split(rb"[,;\t|]", line.removeprefix(BOM_UTF8))} - {b""}

    usual = start(first)
    for file in others:
        if file.size and 2 * len(start(file) & usual) > len(usual):
            raise ValueError(
                f"{file.path!r} is not named like data, but starts as {first.path!r} does. Rename it or move "
                "it away, or choose the files with a list or a glob."
            )


def _with_member(found: Found) -> Found:
    """Find the data in a zip archive."""
    file = found.file
    if not file.path.lower().endswith(".zip"):
        return found
    with open_archive(file) as archive:
        listed = [name for entry in archive.ls("", detail=False) for name in _at(archive, entry, ())]
    names = [name for name in listed if not any(map(_MARKERS.fullmatch, name.split("/")))]
    if any(re.search(r"(^|/)(_delta_log|\.hoodie)/|\.metadata\.json$", name) for name in names):
        raise ValueError(f"{file.path!r} holds a Delta, Hudi or Iceberg table, with its deleted rows.")
    members = [name for name in names if not _NOTES.search(os.path.basename(name))]
    members = [name for name in members if not name.lower().endswith(".json")] or members
    if len(members) != 1:
        held = f"several files: {listing(sorted(members))}. Unpack it" if members else "no data. Leave it out"
        raise ValueError(f"The archive {file.path!r} holds {held}.")
    return replace(found, file=replace(file, member=members[0]))


def _by_name(path: str) -> list[list[str | int]]:
    return list(map(_natural, _SEPARATOR.split(path)))


@lru_cache(maxsize=256)
def _natural(name: str) -> list[str | int]:
    """Sort part.2 before part.10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(_DIGITS.split(name))] + [-1, name]
