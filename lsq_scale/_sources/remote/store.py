"""The requests that we make of an fsspec file system."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import fsspec
from fsspec.asyn import AsyncFileSystem
from fsspec.config import apply_config

from ..._errors import require
from ..._urls import Url
from .failures import Changed, Failure, guarded, mute_libraries
from .loop import each, on_thread, slot

_EXTRAS = {
    "s3": ("s3fs", "s3"),
    "s3a": ("s3fs", "s3"),
    "http": ("aiohttp", "http"),
    "https": ("aiohttp", "http"),
}
# What the file systems call a file's version or its time, the most telling first.
_VERSIONS = ("ETag", "etag", "generation", "sha", "blob_id")
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "modify", "created")
# Whether and how to keep an instance is for us to say.
_IGNORED = ("asynchronous", "loop", "skip_instance_cache")


class Span(NamedTuple):
    """The bytes from start up to stop."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What a store says of a file or a folder."""

    is_folder: bool = False
    size: int | None = None
    """A web server need not tell."""
    stamps: Mapping[str, object] = field(default_factory=dict)
    has_ranges: bool = True
    is_gzipped: bool = False
    """Whether it is sent packed, whatever its name."""
    is_page: bool = False
    """Whether it is HTML, as a request to log in is."""

    def require_same(self, now: Entry) -> None:
        """Compare by the best stamp that both have. A listing may give times more finely than a look-up."""
        shared = [name for name in self.stamps if name in now.stamps][:1]
        resized = None not in (self.size, now.size) and self.size != now.size
        if now.is_folder or resized or any(self.stamps[name] != now.stamps[name] for name in shared):
            raise Changed()


FOLDER = Entry(is_folder=True)


class Store:
    """The file system of one URL. It holds that URL's secrets, and takes and gives public names.

    Its coroutines are run through `loop.py`, after `connect`.
    """

    checks_reads = False
    """Whether `read` itself sees that a file has changed."""

    def __init__(self, url: Url, options: Mapping[str, object]) -> None:
        self.url = url
        # With fsspec's configuration in this process, which a cluster's workers may lack.
        configured = apply_config(_class_of(url.scheme), dict(options))
        self._options = {name: value for name, value in configured.items() if name not in _IGNORED}
        self._system: Any = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.url.origin}>"

    def __getstate__(self) -> dict[str, object]:
        """A scheduler unpickles what passes through it, and need not have the protocol's package."""
        return {**vars(self), "_system": None}

    @property
    def is_shared(self) -> bool:
        """Whether other processes see the same files."""
        return self.url.scheme != "memory"

    def connect(self) -> None:
        if self._system is None:
            _class_of(self.url.scheme)
            self._system = guarded(self._instance)

    def _instance(self) -> Any:
        """fsspec keeps its instances: one for all threads if it is asynchronous, and else one for each."""
        kind = _class_of(self.url.scheme)
        in_url = kind._get_kwargs_from_urls(self._whole(self.url.public))
        return kind(**{**in_url, **self._options})

    def _whole(self, path: str) -> str:
        url = self.url
        return f"{url.scheme}://{url.login}{path.removeprefix(url.scheme + '://')}{url.query}"

    def _native(self, path: str) -> str:
        return str(self._system._strip_protocol(self._whole(path)))

    def identity(self, path: str) -> object:
        """Return what two spellings of one file's URL have in common."""
        return type(self._system), self._native(path), self.url.host

    async def _ask(self, method: str, path: str, **more: object) -> Any:
        def of(system: Any, name: str) -> Any:
            if method != "cat_file":
                system.invalidate_cache()  # an old listing would hide a new file, or a change
            return getattr(system, name)(self._native(path), **more)

        async with slot():
            if self._system.async_impl:
                return await of(self._system, f"_{method}")
            return await on_thread(lambda: of(self._instance(), method))

    async def entry(self, path: str) -> Entry:
        return entry_of_info(await self._ask("info", path))

    async def may_be_folder(self, path: str) -> bool:
        return bool(await self._ask("exists", path))

    async def children(self, folder: str) -> dict[str, Entry]:
        return await self._named(folder, await self._ask("ls", folder, detail=True))

    async def descendants(self, folder: str) -> dict[str, Entry]:
        """Return the files at every depth of a folder."""
        kind = type(self._system)
        inherited = kind._find is AsyncFileSystem._find if kind.async_impl else _inherits(kind, "find")
        if inherited:  # which would pass over a folder that it fails to list
            return await self._walk(folder)
        return await self._named(folder, list((await self._ask("find", folder, detail=True)).values()))

    async def _walk(self, folder: str) -> dict[str, Entry]:
        children = await self.children(folder)
        found = {path: entry for path, entry in children.items() if not entry.is_folder}
        for below in await each(self._walk, children.keys() - found.keys()):
            found.update(below)
        return found

    async def _named(self, folder: str, infos: list[Mapping[str, Any]]) -> dict[str, Entry]:
        """Give public names to what a listing has found within a folder."""
        root = self._native(folder).strip("/")
        found = {}
        for info in infos:
            name = info["name"].lstrip("/")
            if name.rstrip("/") == root or (name.endswith("/") and info["type"] != "directory"):
                continue  # an object that only marks a folder
            if root and not name.startswith(f"{root}/"):
                raise Failure("its file system lists a file that is not within it.")
            path = f"{folder}/{name[len(root) :].removeprefix('/').removesuffix('/')}"
            found[path] = await self.entry(path) if info["type"] == "link" else entry_of_info(info)
        return found

    async def read(self, path: str, entry: Entry, span: Span) -> bytes:
        # fsspec's own way opens the file, which would read megabytes ahead.
        opens = not self._system.async_impl and _inherits(type(self._system), "cat_file")
        more = {"cache_type": "none"} if opens else {}
        return bytes(await self._ask("cat_file", path, start=span.start, end=span.stop, **more))


def _inherits(kind: Any, method: str) -> bool:
    return getattr(kind, method) is getattr(fsspec.AbstractFileSystem, method)


def entry_of_info(info: Mapping[str, Any]) -> Entry:
    if info["type"] == "directory":
        return FOLDER
    if info["type"] != "file" or info.get("size") is None:
        raise Failure("it is not a regular file of known size, or holds one that is not.")
    stamps = {name: _plain(info[name]) for name in (*_VERSIONS, *_TIMES) if info.get(name)}
    return Entry(size=int(info["size"]), stamps=stamps)


def _plain(stamp: object) -> object:
    """A listing and a look-up may spell one stamp in two ways."""
    if isinstance(stamp, datetime):
        return stamp.timestamp()
    return stamp.strip('"') if isinstance(stamp, str) else stamp


def _class_of(scheme: str) -> Any:
    if scheme in _EXTRAS:
        require(*_EXTRAS[scheme])
    try:
        kind = fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        raise ImportError(f"A URL that starts with {scheme}:// needs another package. {error}") from None
    except ValueError:
        raise ValueError(
            f"fsspec knows no protocol {scheme}://. Check the URL, or install the package that adds it."
        ) from None
    _mute_once(kind)
    return kind


@cache
def _mute_once(kind: type) -> None:
    mute_libraries()
