"""A record as a versioned header and some arrays: what a file holds, and what a pickle holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from .kinds import Archive, Arrays, Count, Damaged, Json, Record, unexpected
from .layout import FORMAT, VERSION

T = TypeVar("T")


class Document(NamedTuple):
    header: dict[str, Json]
    arrays: Arrays


class Newer(ValueError):
    """A document is in a later version of the format."""


def encode(record: object, contents: Mapping[str, Record[Any]]) -> Document:
    """``contents`` gives the layout of each kind of record, by its key in the header."""
    name = next(name for name, layout in contents.items() if isinstance(record, layout.holds))
    archive = Archive()
    header = {"format": FORMAT, "version": VERSION, name: contents[name].write(record, name, archive)}
    return Document(header, archive.arrays)


def check_version(header: Mapping[str, Json], what: str) -> None:
    version = Count(1).read(header.get("version"), "version", Archive())
    if version > VERSION:
        raise Newer(
            f"{what} is in version {version} of the saved format, and this release reads up to version "
            f"{VERSION}. Install a later release of lsq_scale."
        )


def decode(document: Document, contents: Mapping[str, Record[T]], check_values: bool = True) -> T:
    """Return the record, or raise `Damaged`."""
    names = sorted(document.header.keys() - {"format", "version"})
    if len(names) != 1 or names[0] not in contents:
        raise unexpected("its content", " or ".join(f"one {name}" for name in contents), names)
    name = names[0]
    archive = Archive(arrays=dict(document.arrays), check_values=check_values)
    record = contents[name].read(document.header[name], name, archive)
    if archive.arrays:
        raise Damaged(f"its header does not mention the member {min(archive.arrays)!r}")
    return record
