"""The hardware and the versions that a report's figures come from."""

import datetime
import os
import platform
import re
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_info

from ..suite.devices import cupy, has_gpu
from ..suite.problems import is_small

_PACKAGES = (
    "lsq_scale numpy scipy numba scikit-learn statsmodels dask pandas pyarrow duckdb torch jax cuml cupy"
)
_TINY = "Tiny sizes: these figures only show that the comparison runs."


def cores() -> int:
    return len(os.sched_getaffinity(0))


def _cpu() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"), re.M)
    return f"{model[1] if model else 'unnamed'}, {cores()} cores, {platform.machine()}, {platform.system()}"


def _gpu() -> str:
    if not has_gpu():
        return "none"
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    return f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"


def caption() -> str:
    """Return what a plot has to say of itself, since it is shown without the report."""
    return f"CPU: {_cpu()}. GPU: {_gpu()}." + f" {_TINY}" * is_small()


def description() -> str:
    """Return a list in Markdown."""
    blas = {
        f"{lib['internal_api']} {lib['version']} ({lib.get('architecture')}, {lib['num_threads']} threads)"
        for lib in threadpool_info()
        if lib["user_api"] == "blas"
    }
    names = {(found.name, found.version) for found in metadata.distributions()}
    versions = [f"{n} {v}" for p in _PACKAGES.split() for n, v in names if n == p or n.startswith(f"{p}-cu")]
    facts = {
        "Date": str(datetime.date.today()),
        "CPU": _cpu(),
        "Memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 2**30:.0f} GiB",
        "GPU": _gpu(),
        "BLAS": ", ".join(sorted(blas)),
        "Environment": " ".join(
            f"{name}={value}"
            for name, value in os.environ.items()
            if name.startswith(("OPENBLAS_", "OMP_", "MKL_"))
        ),
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
    listing = "\n".join(f"- {name}: {fact}" for name, fact in facts.items() if fact)
    return f"**{_TINY}**\n\n" * is_small() + listing
