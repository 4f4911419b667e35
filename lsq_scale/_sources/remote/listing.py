"""What some URLs lead to, found by few requests that are made at once, and then looked up like a disk."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial

from ..._errors import require
from ..._urls import Url
from .failures import Failure, Missing, harmless
from .file import RemoteFile
from .loop import each, run
from .s3 import S3Store
from .store import FOLDER, Entry, Store

_MAGIC = re.compile(r"[*?\[]")
_FEW_FOLDERS = 16  # of more that a glob matches, their parent is listed in one go


def store_of(url: Url, options: Mapping[str, object]) -> Store:
    if url.scheme in ("s3", "s3a"):
        return S3Store(url, options)
    if not url.is_web:
        return Store(url, options)
    require("aiohttp", "http")
    from .web import WebStore

    return WebStore(url, options)


class Listing:
    """The files at one URL."""

    def __init__(self, url: Url, options: Mapping[str, object]) -> None:
        self.store = store_of(url, options)
        self.given = url.public
        self.matches: list[str] = []
        """The file or the folder that the URL names, or those that match it as a glob."""
        self.failure: Failure | None = None
        self._entries: dict[str, Entry] = {}
        self._children: dict[str, set[str]] = {}
        self._whole: set[str] = set()

    def __contains__(self, path: str) -> bool:
        return path in self._entries

    def info(self, path: str) -> Mapping[str, object]:
        return {"type": "directory" if self._entries[path].is_folder else "file"}

    def ls(self, path: str, detail: bool) -> list[str]:
        return list(self._children.get(path, ()))

    def file(self, path: str) -> RemoteFile:
        return RemoteFile(store=self.store, path=path, entry=self._entries[path])

    def has_listed(self, folder: str) -> bool:
        """Tell whether all that lies directly in a folder is known."""
        return any(above in self._whole for above in (folder, *self.folders_above(folder)))

    def folders_above(self, path: str) -> list[str]:
        origin = self.store.url.origin
        names = path.removeprefix(origin).split("/")
        return [origin + "/".join(names[:count]) for count in range(len(names) - 1, 0, -1)]

    async def fill(self) -> None:
        try:
            await self._fill()
        except Exception as error:
            self.failure = harmless(error)

    async def _fill(self) -> None:
        url = self.store.url
        path = url.origin + url.public.removeprefix(url.origin).rstrip("/")
        # On the web, a ? starts the query, and a character that is escaped is meant as it stands.
        is_glob = not url.query and _MAGIC.search(url.path) is not None
        if not is_glob or "*" not in url.path:
            try:
                await self._fill_named(path)
                return
            except FileNotFoundError:
                if not is_glob:
                    raise
        names = path.removeprefix(url.origin).split("/")
        fixed = next(at for at, name in enumerate(names) if _MAGIC.search(name))
        root = url.origin + "/".join(names[:fixed])
        await self._fill_glob(root, names[fixed:])
        self.matches = list(self._matching(root, names[fixed:]))

    async def _fill_named(self, path: str) -> None:
        url = self.store.url
        entry = await self.store.entry(url.public if url.is_web else path)
        if entry.is_page:
            raise Failure(
                "the server answers with a web page, maybe to ask for a login, and not with a file."
            )
        # Some writers mark a folder by an empty object of its name.
        if not url.query and (entry.is_folder or (entry.size == 0 and not url.is_web)):
            await self._add_folder(path)
        if path not in self._entries:
            path = path if entry.is_folder else url.public
            self._entries[path] = entry
        self.matches = [path]

    async def _fill_glob(self, root: str, patterns: Sequence[str]) -> None:
        if patterns[0] == "**":
            await self._add_folder(root)
            return
        children = await self.store.children(root)
        self._add(root, children)
        folders = [path for path in self._matching(root, patterns[:1]) if children[path].is_folder]
        await each(self._add_folder, [root] if len(folders) > _FEW_FOLDERS else folders)

    async def _add_folder(self, folder: str) -> None:
        self._add(folder, await self.store.descendants(folder))
        self._whole.add(folder)

    def _add(self, root: str, found: Mapping[str, Entry]) -> None:
        for path, entry in found.items():
            self._note(path, entry)
            while path != root:
                folder = path.rpartition("/")[0]
                self._note(folder, FOLDER)
                self._children.setdefault(folder, set()).add(path)
                path = folder

    def _note(self, path: str, entry: Entry) -> None:
        known = self._entries.get(path, entry)
        if known.is_folder != entry.is_folder and (known.size or entry.size):
            raise Failure(f"{path!r} is the name of both a file and a folder. Pass a list of the files.")
        self._entries[path] = FOLDER if known.is_folder else entry

    def _matching(self, path: str, patterns: Sequence[str]) -> Iterable[str]:
        """Match as `glob.glob` does: a name that starts with a dot only by a pattern that does."""
        if not patterns:
            yield path
            return
        pattern = patterns[0]
        if pattern == "**" and path in self._children:
            yield from self._matching(path, patterns[1:])
        for child in self._children.get(path, ()):
            name = child.rpartition("/")[2]
            if fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith(".")):
                yield from self._matching(child, patterns if pattern == "**" else patterns[1:])


def list_all(urls: Iterable[str], options: Mapping[str, object]) -> dict[str, Listing]:
    listings = {text: Listing(Url.of(text), options) for text in urls}
    for listing in listings.values():
        try:
            listing.store.connect()
        except Failure as failure:
            raise _unreachable(listing, failure) from None
    run(partial(each, Listing.fill, listings.values()))
    for listing in listings.values():
        if listing.failure is not None:
            raise _unreachable(listing, listing.failure)
    return listings


def _unreachable(listing: Listing, failure: Failure) -> ValueError:
    if isinstance(failure, Missing):
        return ValueError(f"There is no file or folder {listing.given!r}: {failure}")
    return ValueError(f"{listing.given!r} cannot be read: {failure}")
