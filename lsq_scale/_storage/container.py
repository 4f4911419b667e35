"""The saved file: an uncompressed ZIP archive of one JSON header and some .npy arrays."""

import io
import json
import math
import os
import tokenize
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._model.records import FitRecord, SummaryRecord
from .atomic import FilePath, as_path, replacing
from .kinds import Archive, Count, Damaged, expect
from .layout import CONTENTS, FORMAT, VERSION

_HEADER = "lsq_scale.json"

# What zipfile, json and NumPy's header parser raise on bytes that they cannot make sense of.
_MALFORMED = (
    zipfile.BadZipFile,
    tokenize.TokenError,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class _Foreign(Exception):
    """A file is of another kind."""


class _Newer(Exception):
    """A file is in a later version of the format."""


def write_file(value: FitRecord | SummaryRecord, path: FilePath) -> None:
    name = "fit" if isinstance(value, FitRecord) else "summary"
    archive = Archive()
    header = {"format": FORMAT, "version": VERSION, name: CONTENTS[name].write(value, name, archive)}
    text = json.dumps(header, indent=1, allow_nan=False)
    try:
        _content(json.loads(text), dict(archive.arrays))
    except Damaged as error:
        raise ValueError(f"This {name} is not saved, as it could not be loaded again: {error}.") from None
    with replacing(path) as file, zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(_member(_HEADER), text + "\n")
        for member, array in archive.arrays.items():
            with zipped.open(_member(member), "w", force_zip64=array.nbytes > 2**30) as stream:
                np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # it has a fixed date, so the same model gives the same bytes
    member.external_attr = 0o644 << 16
    return member


def read_file(path: FilePath) -> FitRecord | SummaryRecord:
    path = as_path(path)
    with open(path, "rb") as file:
        try:
            return _read(file if file.seekable() else io.BytesIO(file.read()))
        except _Foreign:
            raise ValueError(f"{path} is not a Fit or Summary saved by lsq_scale.") from None
        except _Newer as newer:
            raise ValueError(
                f"{path} is in version {newer} of the saved format, and this release reads up to version "
                f"{VERSION}. Install a later release of lsq_scale."
            ) from None
        except _MALFORMED as error:
            cause = str(error).partition("\n")[0].rstrip(".") or "it ends too soon"
            raise ValueError(f"{path} is damaged: {cause}. Restore it from a copy, or fit again.") from None


def _read(file: BinaryIO) -> FitRecord | SummaryRecord:
    signed = file.read(30 + len(_HEADER))[30:] == _HEADER.encode()  # ZIP names its first member there
    if not zipfile.is_zipfile(file):
        raise Damaged("its end is missing") if signed else _Foreign
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as zipped:
        members = zipped.infolist()
        if _HEADER not in zipped.namelist():
            raise Damaged("its header is missing") if signed else _Foreign
        # Each check comes before the memory that it bounds is taken.
        header = json.loads(zipped.read(_bounded([zipped.getinfo(_HEADER)], size)[0]))
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise _Foreign
        if (version := Count(1).read(header.get("version"), "version", Archive())) > VERSION:
            raise _Newer(version)
        arrays = {m.filename: _array(zipped, m) for m in _bounded(members, size) if m.filename != _HEADER}
    return _content(header, arrays)


def _bounded(members: list[zipfile.ZipInfo], size: int) -> list[zipfile.ZipInfo]:
    """Return the members, if reading them takes no more memory than the size of the file."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise Damaged("it has been compressed, which the format does not allow")
    misplaced = any(not 0 <= m.header_offset < size or m.file_size != m.compress_size for m in members)
    if misplaced or sum(member.file_size for member in members) > size:
        raise Damaged("it claims more data than it holds")
    return members


def _array(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with zipped.open(member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise Damaged(f"{member.filename!r} is not in version 1.0 of the .npy format")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        # An exact length also means that the member is read to its end, where its CRC is checked.
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise Damaged(f"{member.filename!r} claims the shape {shape}, which is not what it holds")
    with zipped.open(member) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def _content(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> FitRecord | SummaryRecord:
    keys = sorted(header.keys() - {"format", "version"})
    expect(len(keys) == 1 and keys[0] in CONTENTS, "its content", "one fit or one summary", keys)
    value: FitRecord | SummaryRecord = CONTENTS[keys[0]].read(header[keys[0]], keys[0], Archive(arrays))
    if arrays:
        raise Damaged(f"its header does not mention the member {min(arrays)!r}")
    return value
