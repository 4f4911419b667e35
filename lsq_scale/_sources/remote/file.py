"""One remote file, and the bytes of it that are on their way or at hand."""

from __future__ import annotations

import asyncio
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from .failures import Changed, Failure
from .loop import awaited, each, run, start
from .store import Entry, Span, Store

SMALL_FILE = 2**18
"""Bytes that take less time than a second request would. Such a file is fetched whole."""
BLOCK = 2**22
"""The most bytes in one request."""
WINDOW = 2**24
"""Bytes that a reader fetches ahead of its need."""

_TAIL = 2**16  # what Arrow reads first of a Parquet file
_KEPT = 2**25


class _Ends:
    """The starts and ends of files that were read last: headers and footers are read many times."""

    def __init__(self) -> None:
        self._held: OrderedDict[tuple[bytes, Span], bytes] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, file: RemoteFile, span: Span) -> bytes | None:
        with self._lock:
            if (file.token, span) in self._held:
                self._held.move_to_end((file.token, span))
            return self._held.get((file.token, span))

    def put(self, file: RemoteFile, span: Span, data: bytes) -> None:
        with self._lock:
            self._size += len(data) - len(self._held.get((file.token, span), b""))
            self._held[file.token, span] = data
            while self._size > _KEPT:
                self._size -= len(self._held.popitem(last=False)[1])


ends = _Ends()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(_Ends.__init__, ends))


@dataclass(frozen=True, kw_only=True, eq=False)
class RemoteFile:
    """A file as it was when it was listed."""

    store: Store
    path: str
    entry: Entry
    token: bytes = field(default_factory=partial(os.urandom, 16))
    """Tells this listing of the file from any other, in every process."""
    fetches: list[Fetch] = field(default_factory=list, repr=False)
    """Those for the parts that are being read."""
    early: dict[Span, Future[bytes]] = field(default_factory=dict, repr=False)
    """Requests that were made before any reader asked. Each serves the first that does."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "fetches": [], "early": {}}

    @property
    def size(self) -> int:
        assert self.entry.size is not None
        return self.entry.size

    @property
    def is_small(self) -> bool:
        return self.entry.size is not None and self.entry.size <= SMALL_FILE

    @property
    def is_seekable(self) -> bool:
        return self.entry.has_ranges or self.is_small

    @property
    def tail(self) -> Span:
        return Span(0 if self.is_small else self.size - _TAIL, self.size)

    def blocks(self) -> list[Span]:
        """Cut the file for a read in order. The first block is short, as it may be all that is read."""
        starts = [0, *range(2 * SMALL_FILE, self.size, BLOCK)]
        return list(map(Span, starts, [*starts[1:], self.size]))

    def start_early(self, spans: Iterable[Span]) -> None:
        """The requests do not refer to the file, and end with it if the call fails before any reader asks."""
        for span in spans:
            self.early[span] = start(partial(_request, self.store, self.path, self.entry, span))
        weakref.finalize(self, _cancel, self.early)

    async def read(self, span: Span) -> bytes:
        early = self.early.pop(span, None)
        if early is None:
            return await _request(self.store, self.path, self.entry, span)
        return await asyncio.wrap_future(early)

    async def check(self) -> None:
        self.entry.require_same(await self.store.entry(self.path))

    def require_unchanged(self) -> None:
        self.store.connect()
        run(self.check)

    def is_unchanged(self) -> bool:
        try:
            self.require_unchanged()
        except Changed:
            return False
        return True

    def start_reading(self, span: Span) -> Future[bytes]:
        self.store.connect()
        return start(partial(self.read, span))


async def _request(store: Store, path: str, entry: Entry, span: Span) -> bytes:
    data = await store.read(path, entry, span) if span.size else b""
    if len(data) != span.size:
        raise Failure(f"a request for {span.size:,} of its bytes gave {len(data):,}.")
    return data


def _cancel(requests: Mapping[Span, Future[bytes]]) -> None:
    for request in requests.values():
        request.cancel()


class Fetch:
    """Some bytes of a file, asked for early. They arrive only if it has not changed."""

    def __init__(self, file: RemoteFile, spans: Sequence[Span]) -> None:
        self.file = file
        self.spans = spans
        file.store.connect()
        self._future = start(self._fetch)

    async def _fetch(self) -> dict[Span, bytes]:
        file = self.file
        found = {span: data for span in self.spans if (data := ends.get(file, span)) is not None}
        wanted = [span for span in self.spans if span not in found]
        found.update(zip(wanted, await each(file.read, wanted), strict=True))
        if not (wanted and file.store.checks_reads):
            await file.check()
        return found

    def result(self) -> dict[Span, bytes]:
        return awaited(self._future)

    def require_success(self) -> None:
        try:
            self.result()
        except Failure as failure:
            raise ValueError(f"{self.file.path!r} cannot be read: {failure}") from None

    def cancel(self) -> None:
        self._future.cancel()


@contextmanager
def offered(fetches: Sequence[Fetch]) -> Iterator[None]:
    """Let the streams of some files take what is fetched for them. A fetch that none took must pass too."""
    for fetch in fetches:
        fetch.file.fetches.append(fetch)
    try:
        yield
        for fetch in fetches:
            fetch.require_success()
    finally:
        for fetch in fetches:
            fetch.file.fetches.remove(fetch)
            fetch.cancel()


def within_window(spans: Iterable[Span]) -> list[Span]:
    """Return the first spans, as many as the window holds."""
    room = WINDOW
    taken = []
    for span in spans:
        room -= span.size
        if room < 0:
            break
        taken.append(span)
    return taken
