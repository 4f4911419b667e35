"""Fit millions of rows on a GPU, or on the CPU where there is none.

python examples/gpu.py [--small]
"""

import argparse
import time

import numpy as np

import lsq_scale as lsq

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--small", action="store_true", help="use few rows")
rows = 50_000 if parser.parse_args().small else 10_000_000

try:
    import cupy
except ImportError:
    xp = np
    print('CuPy is not installed, so this runs on the CPU. For a GPU: pip install ".[cuda13]"')
else:
    xp = cupy if cupy.cuda.is_available() else np
    if xp is np:
        print("No GPU was found, so this runs on the CPU.")

rng = xp.random.default_rng(0)
planted = xp.arange(1, 17, dtype="float32")
X = rng.standard_normal((rows, 16), dtype="float32") + 1000
y = X @ planted + rng.standard_normal(rows, dtype="float32")

lsq.ols(X, y)  # on a GPU, the first call compiles the kernel
start = time.perf_counter()
fit = lsq.ols(X, y)  # the same call for both: it computes where the data is
print(fit)
print(f"\n{rows:,} rows in {time.perf_counter() - start:.3f} s on {fit.device}")
