"""The saved file: an uncompressed ZIP archive of one JSON header and some .npy arrays."""

import io
import json
import math
import os
import tokenize
import zipfile
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._model.fits import FitsRecord
from .._model.records import FitRecord, SummaryRecord
from .atomic import FilePath, as_path, replacing
from .document import Document, Newer, check_version, decode, encode
from .kinds import Damaged
from .layout import CONTENTS, FORMAT

_HEADER = "lsq_scale.json"
_NAME_OFFSET = 30  # where a ZIP archive names its first member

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


def write_file(record: FitRecord | FitsRecord | SummaryRecord, path: FilePath) -> None:
    header, arrays = encode(record, CONTENTS)
    text = json.dumps(header, indent=1, allow_nan=False)
    try:
        decode(Document(json.loads(text), arrays), CONTENTS)
    except Damaged as error:
        raise ValueError(f"This result is not saved, as it could not be loaded again: {error}.") from None
    with replacing(path) as file, zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(_member(_HEADER), text + "\n")
        for name, array in arrays.items():
            with zipped.open(_member(name), "w", force_zip64=array.nbytes > 2**30) as stream:
                np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # it has a fixed date, so the same model gives the same bytes
    member.external_attr = 0o644 << 16
    return member


def read_file(path: FilePath) -> FitRecord | FitsRecord | SummaryRecord:
    path = as_path(path)
    with open(path, "rb") as file:
        try:
            document = _unzip(file if file.seekable() else io.BytesIO(file.read()), path)
            record: FitRecord | FitsRecord | SummaryRecord = decode(document, CONTENTS)
        except _Foreign:
            raise ValueError(f"{path} is not a Fit or Summary saved by lsq_scale.") from None
        except Newer as error:
            raise ValueError(str(error)) from None
        except _MALFORMED as error:
            cause = str(error).partition("\n")[0].rstrip(".") or "it ends too soon"
            raise ValueError(f"{path} is damaged: {cause}. Restore it from a copy, or fit again.") from None
    return record


def _unzip(file: BinaryIO, path: str) -> Document:
    """Read the members. Each check comes before the memory that it bounds is taken."""
    starts_as_ours = file.read(_NAME_OFFSET + len(_HEADER))[_NAME_OFFSET:] == _HEADER.encode()
    if not zipfile.is_zipfile(file):
        raise Damaged("its end is missing") if starts_as_ours else _Foreign
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as zipped:
        if _HEADER not in zipped.namelist():
            raise Damaged("its header is missing") if starts_as_ours else _Foreign
        _check_sizes([zipped.getinfo(_HEADER)], size)
        header = json.loads(zipped.read(_HEADER))
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise _Foreign
        check_version(header, path)
        members = zipped.infolist()
        _check_sizes(members, size)
        arrays = {member.filename: _array(zipped, member) for member in members if member.filename != _HEADER}
    return Document(header, arrays)


def _check_sizes(members: list[zipfile.ZipInfo], size: int) -> None:
    """Refuse members that would take more memory to read than the size of the file."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise Damaged("it has been compressed, which the format does not allow")
    misplaced = any(not 0 <= m.header_offset < size or m.file_size != m.compress_size for m in members)
    if misplaced or sum(member.file_size for member in members) > size:
        raise Damaged("it claims more data than it holds")


def _array(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[np.generic]:
    with zipped.open(member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise Damaged(f"{member.filename!r} is not in version 1.0 of the .npy format")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        # An exact length also means that the member is read to its end, where its CRC is checked.
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise Damaged(f"{member.filename!r} claims the shape {shape}, which is not what it holds")
    with zipped.open(member) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)
