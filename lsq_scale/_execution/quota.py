"""The CPU quota of a container or a service, which Linux keeps in its control groups.

Dask, joblib and loky read it too, but importing any of them takes far longer than a small fit.
"""

import functools
import math
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


@functools.cache
def cpu_quota() -> float:
    """Return how many cores' worth of time the process may take. Infinite without a quota."""
    try:
        lines = _MEMBERSHIP.read_text(errors="surrogateescape").splitlines()
    except OSError:  # not Linux
        return math.inf
    quotas = [math.inf]
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        # Every group above ours binds it too. In a container, the top of the tree may be our own group.
        for each in (group, *group.parents):
            if not controllers:  # version 2
                quotas.append(_quota_in(_GROUPS / each, "cpu.max"))
            elif "cpu" in controllers.split(","):
                quotas.append(_quota_in(_GROUPS / "cpu" / each, "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min(quotas)


def _quota_in(group: Path, *files: str) -> float:
    """The files hold the microseconds that are allowed, which are "max" or -1 for any, and their period."""
    with suppress(OSError, ValueError):
        allowed, period = (int(word) for name in files for word in (group / name).read_bytes().split())
        if allowed > 0:
            return allowed / period
    return math.inf
