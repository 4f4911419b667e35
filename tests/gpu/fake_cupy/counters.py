"""Counts of what would cost time on a card, whatever its speed: launches, waits and copies over the bus."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

_lock = threading.Lock()
_open = {}


@dataclass
class Counts:
    kernels: list[str] = field(default_factory=list)
    """A name for each launch: our kernels' own, and ``cupy.add`` and the like for CuPy's operations.

    Filling or copying memory on the card is a launch. So is a reduction, a sort or a call of cuBLAS or
    cuSOLVER, though the library may split it into several.
    """
    synchronisations: int = 0
    """Calls in which the host waits for the card."""
    downloaded: int = 0
    """Bytes."""
    uploaded: int = 0
    """Bytes."""

    @property
    def launches(self):
        return len(self.kernels)


@contextmanager
def counting():
    """Count what all the threads of this process ask of the card, until the ``with`` ends."""
    counts = Counts()
    with _lock:
        _open[id(counts)] = counts
    try:
        yield counts
    finally:
        with _lock:
            del _open[id(counts)]


def count(kernels=(), synchronisations=0, downloaded=0, uploaded=0):
    with _lock:
        for counts in _open.values():
            counts.kernels += kernels
            counts.synchronisations += synchronisations
            counts.downloaded += downloaded
            counts.uploaded += uploaded
