"""Where files lie: their file system, how they are opened and unpacked, and whether they have changed."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import IO, TYPE_CHECKING, Any, Protocol

import pyarrow as pa

if TYPE_CHECKING:
    from lzma import LZMAFile

    from ..remote.file import RemoteFile
    from ..remote.store import Span

_TYPES = {stat.S_IFDIR: "directory", stat.S_IFREG: "file"}
_COARSEST_TICK = 2.0  # seconds, on FAT
_UNPACKERS = ("zlib", "zipfile", "_lzma")  # by name, since a Python may be built without the last


class FileSystem(Protocol):
    """The part of fsspec's interface by which files are listed."""

    def info(self, path: str) -> Mapping[str, Any]: ...

    def ls(self, path: str, detail: bool) -> list[str]: ...


class LocalDisk:
    """Lists as fsspec's local file system does, whose import would add a tenth to a fit on Parquet files."""

    def info(self, path: str) -> Mapping[str, Any]:
        found = os.stat(path)
        kind = _TYPES.get(stat.S_IFMT(found.st_mode), "other")
        # On Windows, st_ctime is the time of creation.
        status = {"ctime": found.st_ctime} if os.name == "posix" else {}
        return {"type": kind, "size": found.st_size, "mtime": found.st_mtime, "ino": found.st_ino, **status}

    def ls(self, path: str, detail: bool) -> list[str]:
        return [os.path.join(path, name) for name in os.listdir(path)]


def settled_time(info: Mapping[str, Any]) -> float | None:
    """Return when a file's status last changed, unless a write could still fall in that tick of the clock.

    Every write moves this time, and no program can put it back, as it can the time of modification.
    """
    changed: float | None = info.get("ctime")
    return changed if changed is not None and time.time() - changed > _COARSEST_TICK else None


@dataclass(frozen=True, kw_only=True)
class DataFile:
    """A file as it was when it was listed."""

    path: str
    """Of a URL, the part that may be shown."""
    size: int
    time: float | None
    compression: str | None = None
    member: str | None = None
    """The name of the data, if the file is a zip archive."""
    status_time: float | None = None
    """Its `settled_time`, if it has one."""
    remote: RemoteFile | None = None

    @property
    def is_packed(self) -> bool:
        return self.compression is not None or self.member is not None

    @property
    def has_ranges(self) -> bool:
        """Whether it is remote, and any of its bytes can be fetched without the others."""
        return self.remote is not None and self.remote.is_seekable and not self.is_packed

    @property
    def is_settled(self) -> bool:
        """Whether `require_unchanged` is sure to see a write."""
        return self.status_time is not None

    def __getstate__(self) -> dict[str, object]:
        """A worker may have a copy of its own, and no copy keeps the time of the status."""
        return {**vars(self), "status_time": None}

    def require_unchanged(self) -> None:
        if self.remote is not None:
            self._require_same_version(self.remote)
            return
        try:
            now = LocalDisk().info(self.path)
        except OSError as error:
            raise unreadable(self.path, error) from error
        if (now["size"], now.get("mtime")) != (self.size, self.time):
            raise self.changed()
        if self.is_settled and now.get("ctime") != self.status_time:
            raise self.changed()

    def _require_same_version(self, remote: RemoteFile) -> None:
        try:
            unchanged = remote.is_unchanged()
        except OSError as error:
            raise unreadable(self.path, error) from error
        if not unchanged:
            raise self.changed()

    def changed(self) -> ValueError:
        copies = " If the workers of a cluster have copies of their own, those need the same size and time."
        return ValueError(
            f"{self.path!r} changed while it was being read. Wait until it is written, or read a copy."
            + (copies if self.remote is None else "")
        )


@contextmanager
def _reading(file: DataFile, *damage: type[Exception]) -> Iterator[None]:
    """Hold a file to its size and time while it is read, and name it in whatever error its bytes cause.

    The stream of a remote file does the first itself, with fewer requests.
    """
    if file.remote is None:
        file.require_unchanged()
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        file.require_unchanged()  # a file that is being written looks damaged
        if isinstance(error, (OSError, EOFError, *damage)) or type(error).__module__ in _UNPACKERS:
            raise unreadable(file.path, error) from error
        raise
    if file.remote is None:
        file.require_unchanged()


@dataclass(frozen=True)
class _Opened:
    """Stands for the file system of a file that is open already."""

    stream: IO[bytes]

    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        return self.stream


def _open_remote(remote: RemoteFile, seeks: bool, in_order: bool) -> AbstractContextManager[IO[bytes]]:
    from ..remote.streams import open_remote

    return open_remote(remote, seeks=seeks, in_order=in_order)


@contextmanager
def open_unpacked(file: DataFile) -> Iterator[IO[bytes]]:
    """Open a file as a stream of its unpacked bytes."""
    import fsspec

    with _reading(file, RuntimeError), ExitStack() as stack:
        if file.remote is None:
            system = fsspec.filesystem("file")
        else:
            opening = _open_remote(file.remote, seeks=file.member is not None, in_order=True)
            system = _Opened(stack.enter_context(opening))
        path = file.path
        if file.member is not None:
            system = fsspec.filesystem("zip", fo=stack.enter_context(system.open(path)))
            path = file.member
        yield stack.enter_context(fsspec.core.OpenFile(system, path, "rb", _codec(file.compression)))


@cache
def _codec(compression: str | None) -> str | None:
    """Lend fsspec a codec, under a name of our own: its own need more packages, or are slower, or lax."""
    if compression is None:
        return None
    from fsspec.compression import register_compression

    name = f"lsq_scale-{compression}"
    register_compression(name, partial(_unpacked, compression), [], force=True)
    return name


def _unpacked(compression: str, packed: IO[bytes], mode: str) -> pa.NativeFile | LZMAFile:
    if compression not in ("xz", "lzma"):
        return pa.CompressedInputStream(packed, compression)
    from lzma import LZMAFile

    stream = LZMAFile(packed)  # noqa: SIM115  (fsspec closes it)
    # Python would end the file, in silence, at any later stream that is damaged or comes after padding.
    vars(stream)["_buffer"].raw._trailing_error = ()
    return stream


@contextmanager
def open_seekable(file: DataFile, in_order: bool = False) -> Iterator[pa.NativeFile]:
    """Open a file of a binary format. One that is packed as a whole is unpacked into memory.

    Of a remote file each read is a request, unless it is read mostly ``in_order``.
    """
    with _reading(file, UnicodeError, KeyError, pa.ArrowException), ExitStack() as stack:
        if file.is_packed:
            with open_unpacked(file) as stream:
                source = pa.BufferReader(stream.read())
        elif file.remote is None:
            source = pa.OSFile(file.path)
        else:
            stream = stack.enter_context(_open_remote(file.remote, seeks=True, in_order=in_order))
            source = pa.PythonFile(stream, mode="r")
        with source:
            yield source


@contextmanager
def open_planned(file: DataFile) -> Iterator[tuple[pa.NativeFile, Callable[[Sequence[Span]], None] | None]]:
    """Do as `open_seekable` does. If the file `has_ranges`, add a function that announces the next reads."""
    if file.remote is None or not file.has_ranges:
        with open_seekable(file) as source:
            yield source, None
        return
    from ..remote.streams import open_ranges

    with _reading(file, UnicodeError, KeyError, pa.ArrowException), open_ranges(file.remote) as stream:
        yield pa.PythonFile(stream, mode="r"), stream.plan


def first_bytes(file: DataFile, count: int) -> bytes:
    if not file.is_packed and (file.remote is None or file.has_ranges):
        with open_seekable(file) as source:
            return bytes(source.read(count))
    with open_unpacked(file) as stream:
        return bytes(stream.read(count))


@contextmanager
def open_archive(file: DataFile) -> Iterator[FileSystem]:
    """Open a zip archive, to list it."""
    import fsspec

    with ExitStack() as stack:
        if file.remote is None:
            stream = stack.enter_context(open_unpacked(file))
        else:
            stack.enter_context(_reading(file, RuntimeError))
            stream = stack.enter_context(_open_remote(file.remote, seeks=True, in_order=False))
        yield fsspec.filesystem("zip", fo=stream)


def unreadable(path: str, error: BaseException) -> ValueError:
    reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0][:300]
    return ValueError(f"{path!r} cannot be read, or is damaged: {reason}")
