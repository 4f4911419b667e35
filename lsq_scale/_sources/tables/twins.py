"""Links, backups and packed copies, as their names show, by which rows would be read twice."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

from .formats import DATA_ENDING
from .storage import DataFile

_BACKUP_ENDING = re.compile(r"(~|\.~\d+~|\.(bak|backup|orig|old|save))$", re.I)
_UNFINISHED = re.compile(r"\.(tmp|temp|part|partial|crdownload|download|inprogress|_copying_)$", re.I)
_OF_DASK = re.compile(r"[/\\]\d+\.part$")  # as its to_csv names the files of a folder
_COPY = re.compile(
    r"^(copy of |kopie von |(backup|old)[ _-])| \([^()]*conflict[^()]*\)$"
    r"|(^|[ ._-]+)\(?(copy|kopie|copie|copia|backups?|bak|bku?p|old|orig|original)\)?"
    r"([ _-]?\(?\d[\d_-]*\)?)?$",
    re.I,
)
_NUMBERED = re.compile(r" ?\(\d+\)(?=(\.\w+)+$)")
_EXTENDED = re.compile(r"(.*?\.(?:csv|tsv|txt|parquet|feather|dta))[._ -]", re.I)


@dataclass(frozen=True, kw_only=True)
class Found:
    file: DataFile
    given: str
    """The path, folder or glob that led to it."""
    named: bool
    """Whether that is its own path."""
    inode: Hashable
    """Or whatever else all the ways to one file have in common, if it is known."""


def each_once(found: Sequence[Found]) -> list[Found]:
    """Pass over what surely repeats another file, and refuse what may. A path that is repeated stays so."""
    paths = {each.file.path for each in found}
    found = [each for each in found if not _is_spare(each, paths)]
    by_content: dict[object, dict[tuple[str, str], Found]] = {}
    for each in found:
        # Files on different disks may have one inode number, but hardly the same size and time too.
        content = (each.inode or each.file.path, each.file.size, each.file.time)
        by_content.setdefault(content, {})[each.given, each.file.path] = each
    links = {link for same in by_content.values() if len(same) > 1 for link in _links(list(same.values()))}
    found = [each for each in found if each.file.path not in links]
    _refuse_copies(found)
    return found


def _is_spare(each: Found, paths: set[str]) -> bool:
    """Tell whether a listing found an editor's backup, such as a.csv~, beside its original."""
    path = each.file.path
    original = _BACKUP_ENDING.sub("", path)
    if each.named or (original == path and not _UNFINISHED.search(path)) or _OF_DASK.search(path):
        return False
    if original == path or original not in paths:
        raise ValueError(
            f"{path!r} is named like a backup or an unfinished file. Move it away, or rename it if its "
            "rows belong to the data."
        )
    return True


def _links(same: Sequence[Found]) -> list[str]:
    """Of the ways to one file, return the symbolic links. Refuse them unless they are mere aliases."""
    first = same[0]
    for other in same:
        if other.given != first.given:
            raise ValueError(
                f"Both {first.given!r} and {other.given!r} lead to {first.file.path!r}, whose rows would "
                "count twice. Leave one out."
            )
    paths = [each.file.path for each in same]
    common = os.path.commonpath(paths)
    real = os.path.realpath(common)
    direct = [path for path in paths if os.path.realpath(path) == real + path[len(common) :]]
    # Under another Hive folder the same rows have other values.
    keys = {name for path in paths for name in os.path.dirname(path).split(os.sep) if "=" in name}
    if len(direct) != 1 or not keys.issubset(direct[0].split(os.sep)):
        raise ValueError(
            f"{paths[0]!r} and {paths[1]!r} are links to one file, whose rows would count twice. Leave one "
            "out, or make it a copy if they are meant twice."
        )
    return [path for path in paths if path not in direct]


def _refuse_copies(found: Sequence[Found]) -> None:
    """Refuse two files whose paths differ only in their packing, or by the marks that a copy gets."""
    plain_folder = cache(lambda folder: tuple(filter(None, map(_unmarked, folder.split(os.sep)))))

    def plain(path: str) -> tuple[str, ...]:
        folder, name = os.path.split(path)
        return (*plain_folder(folder), _unmarked(name))

    by_name: dict[tuple[str, ...], Found] = {}
    for each in found:
        other = by_name.setdefault(plain(each.file.path), each)
        if other.file.path != each.file.path:
            raise _copies(other, each)
    by_path = {each.file.path: each for each in found}
    for each in found:
        folder, name = os.path.split(each.file.path)
        if each.file.member is not None:  # it may have been unpacked here, or into a folder of its name
            for place in (folder, os.path.join(folder, DATA_ENDING.sub("", name))):
                other = by_name.get(plain(os.path.join(place, *each.file.member.split("/"))), each)
                if other.file.member is None:
                    raise _copies(other, each)
        # "a (1).csv" and "a.csv.1" are as often the next export as a copy, so to name both settles it.
        extended = _EXTENDED.match(name)
        for original in {_NUMBERED.sub("", name), extended[1] if extended else name} - {name}:
            other = by_path.get(os.path.join(folder, original), each)
            if other is not each and (other.file.size == each.file.size or not (other.named and each.named)):
                raise _copies(other, each)


def _unmarked(name: str) -> str:
    """Return a name without its endings, and without a word such as copy or backup."""
    unpacked = _BACKUP_ENDING.sub("", DATA_ENDING.sub("", name))  # as in a.csv.bak.gz
    return _COPY.sub("", DATA_ENDING.sub("", unpacked))


def _copies(a: Found, b: Found) -> ValueError:
    return ValueError(
        f"By their names, {a.file.path!r} and {b.file.path!r} are copies of one file, whose rows would count "
        "twice. Leave one out, or rename it if it holds other rows."
    )
