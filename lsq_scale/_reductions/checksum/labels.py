"""The checksum of a key: its labels as numbers, summed with the weights and with y."""

import numbers
import zlib

import numpy as np

from ..._backends import Block, Key, backend_of
from ..._types import Floats, Labels

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def label_sums(block: Block, key: Key) -> Floats:
    """Return Σw·h and Σw·h·y for the first target, where h is a number from 0 to 1 for each label."""
    backend = backend_of(block)
    xp = backend.xp
    if len(key.levels) > block.n and isinstance(key.codes, np.ndarray):
        h = _hashed(key.levels.take(key.codes))
    else:
        h = backend.take(backend.from_host(_hashed(key.levels), block.y), key.codes)
    weighted = h if block.w is None else h * backend.as_float64(block.w)
    total = float(xp.sum(weighted))
    with_y = float(xp.sum(weighted * backend.as_float64(block.y[:, 0])))
    origin = 0.0 if block.origin is None else block.origin[block.p]
    return np.array([total, with_y + total * origin])


def _hashed(levels: Labels) -> Floats:
    """Hash by value, since a block's other rows decide whether 1 is an integer, a float or an object."""
    if levels.dtype.kind in "biufmM":
        values = levels.astype(np.float64)
    else:
        values = np.array(list(map(_as_number, levels.tolist())), dtype=np.float64)
    bits = (values + 0.0).view(np.uint64)  # the sum turns -0 into 0
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * _MIXER
    return np.asarray((bits >> 11).view(np.int64) * 2.0**-53)


def _as_number(label: object) -> float:
    if not isinstance(label, str) and isinstance(label, numbers.Number):
        return complex(label).real  # type: ignore[call-overload,no-any-return]
    # Python's own hash of a text differs between the workers of a cluster.
    return zlib.crc32(str(label).encode("utf-8", "surrogatepass"))
