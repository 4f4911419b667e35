"""SciPy's BLAS is loaded late, if at all, and still keeps to the limit."""

import subprocess
import sys


def run(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


_NARROW = """
import sys, numpy as np, lsq_scale as lsq

X = np.random.default_rng(0).standard_normal((3_000, 41))
for rows in (100, 3_000):
    lsq.ols(X[:rows, 1:], X[:rows, 0]).stderr
    lsq.ols(X[:rows, 1:], X[:rows, 0], intercept=False)
    lsq.ridge(X[:rows, 1:], X[:rows, 0])
print([name for name in ("scipy.linalg", "numba", "llvmlite") if name in sys.modules])
"""


def test_small_narrow_fits_load_neither_scipy_linalg_nor_a_compiler():
    assert run(_NARROW) == ["[]"]


_LATE = """
from threadpoolctl import threadpool_info
from lsq_scale._numerics.blas_threads import scipy_linalg, serial_blas

def limits():
    return sorted({each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"})

print(limits())
with serial_blas():
    scipy_linalg()
    with serial_blas():
        pass
    print(limits())
print(limits())
"""


def test_a_blas_that_is_loaded_within_the_limit_keeps_to_it_and_is_set_free():
    before, within, after = run(_LATE)
    assert (within, after) == ("[1]", before)
