"""The stand-in for ``cupy.cuda``: two small cards, and streams that copy as late as they may."""

import threading
import weakref
from types import SimpleNamespace

import numpy as np

from .counters import count

DEVICES = 2
_local = threading.local()


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


class Meter:
    """Counts the bytes in use, for tests to read or to limit."""

    def __init__(self):
        self.used = self.peak = 0
        self.limit = None
        self._lock = threading.RLock()

    def charge(self, owner):
        with self._lock:
            if self.limit is not None and self.used + owner.nbytes > self.limit:
                raise OutOfMemoryError(f"Out of memory allocating {owner.nbytes:,} bytes")
            self._add(owner.nbytes)
        weakref.finalize(owner, self._add, -owner.nbytes)

    def _add(self, size):
        with self._lock:
            self.used += size
            self.peak = max(self.peak, self.used)


device_memory, pinned_memory = Meter(), Meter()
_pinned = weakref.WeakValueDictionary()


def _stack(name):
    return _local.__dict__.setdefault(name, [])


def current_device():
    return (_stack("devices") or [0])[-1]


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = current_device() if device is None else int(device)

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": 3,
            "MaxSharedMemoryPerBlockOptin": 227 * 1024,
            "MaxSharedMemoryPerMultiprocessor": 228 * 1024,
        }

    @property
    def mem_info(self):
        total = 2**40 if device_memory.limit is None else device_memory.limit
        return max(total - device_memory.used, 0), total

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        _stack("devices").append(self.id)
        return self

    def __exit__(self, *error):
        _stack("devices").pop()

    def synchronize(self):
        with self:
            get_current_stream().synchronize()


class MemoryPool:
    """It has no limit of its own, and keeps no freed memory."""

    def get_limit(self):
        return 0

    def total_bytes(self):
        return device_memory.used

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass


class Stream:
    def __init__(self, non_blocking=False):
        self._copies, self._device = [], current_device()
        self._launched = 0
        self._awaited = 0

    @property
    def done(self):
        """Kernels run at once here, but on a card any of them may be queued until the host has waited."""
        return self._awaited == self._launched and not self._copies

    def _queue(self, target, source):
        """A copy from pinned memory reads its source only when something waits for it."""
        count(uploaded=source.nbytes)
        if any(np.may_share_memory(source, buffer) for buffer in list(_pinned.values())):
            self._copies.append((target, source))
        else:
            target[...] = source

    def _finish(self, copies):
        for copy in copies:
            if self._copies and self._copies[0] is copy:
                target, source = self._copies.pop(0)
                target[...] = source

    def _catch_up(self):
        """Make the copies that the next kernel would follow. The host does not wait for this."""
        self._finish(list(self._copies))

    def synchronize(self):
        count(synchronisations=1)
        self._catch_up()
        self._awaited = self._launched

    def __enter__(self):
        if self._device != current_device():
            raise RuntimeError(f"This stream was not created on device {current_device()}")
        _stack("streams").append(self)
        return self

    def __exit__(self, *error):
        _stack("streams").pop()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._stream, self._copies = _null, []
        self._launched = 0

    def record(self, stream=None):
        self._stream = stream or get_current_stream()
        self._copies = [weakref.ref(target) for target, _ in self._stream._copies]
        self._launched = self._stream._launched

    def synchronize(self):
        count(synchronisations=1)
        self._stream._awaited = max(self._stream._awaited, self._launched)
        awaited = [target() for target in self._copies]
        self._stream._finish([c for c in self._stream._copies if any(c[0] is target for target in awaited)])


_null = Stream()


def get_current_stream():
    """Each thread has one for each device."""
    return next((stream for stream in _stack("streams")[::-1] if stream._device == current_device()), _null)


def launched(name, times=1):
    count(kernels=[name] * times)
    get_current_stream()._launched += times


def alloc_pinned_memory(size):
    buffer = np.full(size, 255, np.uint8)
    pinned_memory.charge(buffer)
    _pinned[id(buffer)] = buffer
    return buffer.data


def _properties(device):
    return {"name": b"Emulated GPU", "totalGlobalMem": 2**30, "major": 9, "minor": 0}


NAMES = {
    "Device": Device,
    "Event": Event,
    "Stream": Stream,
    "alloc_pinned_memory": alloc_pinned_memory,
    "get_cublas_handle": lambda: 1 + current_device(),
    "get_current_stream": get_current_stream,
    "is_available": lambda: True,
    "memory": SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    "runtime": SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDevice=current_device,
        getDeviceCount=lambda: DEVICES,
        getDeviceProperties=_properties,
    ),
}
