"""Web servers. The session and the options are those of fsspec's file system, but the requests are ours.

Its own take 403 for "not found", fetch a whole file for each range if the server knows no ranges, and do
not look at the version that comes with each answer.
"""

from __future__ import annotations

import asyncio
import html
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar
from urllib.parse import quote, unquote, urljoin

import aiohttp
from yarl import URL

from .failures import Failure, of_status
from .loop import each, slot
from .store import FOLDER, Entry, Span, Store

T = TypeVar("T")

_MEASURED = 2**18  # bytes that are read of a file of untold size, to see whether it is small
_BUFFER = 2**22  # bytes; with the default of 64 kB, aiohttp stops and starts the socket for each packet
_PAUSES = (0.1, 1.0)  # seconds before a second and a third attempt
_PASSING = (429, 500, 502, 503, 504)
# The default limits the whole request, and so the time that a fit may take over one stream.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=120)
_LINK = re.compile(r"""<a\s[^>]*?\bhref\s*=\s*(?:"([^"]*)"|'([^']*)')""", re.I)
_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


class WebStore(Store):
    checks_reads = True

    def identity(self, path: str) -> object:
        return path

    def _address(self, path: str) -> URL:
        """Spell the user's own URL as it was given, since a signature covers each of its bytes."""
        url = self.url
        server = URL(f"{url.scheme}://{url.login}{url.host}")
        if path == url.public:
            rest = quote(url.path + url.query.partition("#")[0], safe="%/:=&?~+!$,;'@()*[]")
        else:
            rest = quote(path.removeprefix(url.origin))
        return URL(str(server).rstrip("/") + rest, encoded=True)

    async def get(self, path: str, span: Span | None = None) -> aiohttp.ClientResponse:
        options = dict(self._system.kwargs)
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        if "timeout" not in self._system.client_kwargs:
            options.setdefault("timeout", _TIMEOUT)
        options.setdefault("read_bufsize", _BUFFER)
        session: aiohttp.ClientSession = await self._system.set_session()
        return await session.get(self._address(path), headers=headers, auto_decompress=False, **options)

    async def _request(
        self, path: str, span: Span | None, take: Callable[[aiohttp.ClientResponse], Awaitable[T]]
    ) -> T:
        """Try again where the trouble may pass."""
        pauses = list(_PAUSES)
        while True:
            try:
                async with slot(), await self.get(path, span) as response:
                    if response.status not in _PASSING or not pauses:
                        return await take(response)
            except (
                aiohttp.ClientPayloadError,
                aiohttp.ServerDisconnectedError,
                aiohttp.ClientOSError,
            ) as error:
                if not pauses or isinstance(error, aiohttp.ClientConnectorError):
                    raise
            await asyncio.sleep(pauses.pop(0))

    async def entry(self, path: str) -> Entry:
        """Ask for one byte. A signature for GET does not hold for HEAD, nor would that prove ranges."""
        return await self._request(path, Span(0, 1), self._described)

    async def _described(self, response: aiohttp.ClientResponse) -> Entry:
        if response.status == 416:
            return Entry(size=0)
        entry = entry_of(response)
        if response.content_type == "text/html" and response.url.path.endswith("/") and not self.url.query:
            return FOLDER
        try:
            start = await response.content.readexactly(_MEASURED + 1 if entry.size is None else 1)
        except asyncio.IncompleteReadError as ended:
            start = ended.partial
            entry = replace(entry, size=len(start)) if entry.size is None else entry
        return replace(entry, is_page=response.content_type == "text/html" and start[:1] == b"<")

    async def may_be_folder(self, path: str) -> bool:
        """Only folders are asked for, and some servers answer anything: so look for links within."""
        return not self.url.query and bool(await self._request(f"{path}/", None, partial(self._links, path)))

    async def children(self, folder: str) -> dict[str, Entry]:
        """Read the page on which a server lists a folder."""

        async def listed(response: aiohttp.ClientResponse) -> set[str]:
            entry_of(response)
            return await self._links(folder, response)

        async def described(link: str) -> tuple[str, Entry]:
            return link.removesuffix("/"), FOLDER if link.endswith("/") else await self.entry(link)

        return dict(await each(described, await self._request(f"{folder}/", None, listed)))

    async def descendants(self, folder: str) -> dict[str, Entry]:
        return await self._walk(folder)

    async def _links(self, folder: str, response: aiohttp.ClientResponse) -> set[str]:
        """Return the links to what lies directly in a folder."""
        if response.status != 200 or response.content_type != "text/html":
            return set()
        base = response.url.raw_path
        origin = str(response.url.origin())
        found = set()
        for match in _LINK.finditer((await response.read()).decode(errors="replace")):
            link = urljoin(origin + base, html.unescape(match[1] or match[2] or "")).removeprefix(origin)
            name = unquote(link).removeprefix(unquote(base))
            if re.fullmatch(r"[^/]+/?", name) and link.startswith("/") and not re.search("[?#]", link):
                found.add(f"{folder}/{name}")
        return found

    async def read(self, path: str, entry: Entry, span: Span) -> bytes:
        async def body(response: aiohttp.ClientResponse) -> bytes:
            now = entry_of(response)
            entry.require_same(now)
            sent = _RANGE.match(response.headers.get("Content-Range", ""))
            if not (int(sent[1]) == span.start if sent else span == (0, entry.size)):
                raise Failure("the server sent other bytes than those that were asked for.")
            return await response.read()

        return await self._request(path, span if entry.has_ranges else None, body)


def entry_of(response: aiohttp.ClientResponse) -> Entry:
    """Describe the file that an answer is from, or raise the error that it reports."""
    headers = response.headers
    if response.status not in (200, 206):
        raise of_status(response.status)
    encoding = headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "", "gzip", "x-gzip"):
        raise Failure("the server sends it packed, and not by gzip.")
    sent = _RANGE.match(headers.get("Content-Range", ""))
    size = response.content_length
    if response.status == 206:
        size = int(sent[2]) if sent else None
        if size is None:
            raise Failure("the server sends a part of it without telling its size.")
    elif size is None and "chunked" not in headers.get("Transfer-Encoding", "").lower():
        raise Failure("the server does not mark its end, so a broken download would look whole. Download it.")
    return Entry(
        size=size,
        stamps={
            name: headers[name].removeprefix("W/") for name in ("ETag", "Last-Modified") if name in headers
        },
        has_ranges=response.status == 206,
        is_gzipped="gzip" in encoding,
    )
