"""Make a square sparse problem of the given size, and fit it by descent."""

import sys

import lsq_scale as lsq

from ...suite.problems import sparse_arrays

size = int(sys.argv[1])
# With as many columns as rows, only a penalty makes the answer unique.
fit = lsq.gradient_descent(*sparse_arrays(size, size), alpha=10.0)
if not fit.converged:
    sys.exit("The descent did not converge.")
