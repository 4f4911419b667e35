"""What is installed, and what hardware it can use."""

import platform
from importlib import metadata

from .. import __version__
from .._execution.devices import describe_gpus
from .._execution.threads import available_threads


def describe() -> str:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import threadpool_info

    blas = {
        f"{each['internal_api']} {each['version']}"
        for each in threadpool_info()
        if each["user_api"] == "blas"
    }
    rows = [
        (
            "lsq_scale",
            f"{__version__}, on Python {platform.python_version()} ({platform.platform(terse=True)})",
        ),
        ("CPU", f"{_versions('numpy', 'scipy')}; {available_threads()} threads"),
        ("BLAS", ", ".join(sorted(blas)) or "not identified"),
        *(("GPU (CuPy)", line) for line in describe_gpus()),
        ("Dask", _versions("dask", "distributed")),
        ("Files", _versions("pyarrow", "pandas")),
        ("Plots", _versions("matplotlib", extra="plot")),
        ("Estimators", _versions("scikit-learn", extra="sklearn")),
    ]
    return "\n".join(f"{label:12}{text}" for label, text in rows)


def _versions(*packages: str, extra: str | None = None) -> str:
    try:
        return ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    except metadata.PackageNotFoundError as error:
        wanted = error.name if extra is None else f'"lsq_scale[{extra}]"'
        return f"none. Install it with: pip install {wanted}"
