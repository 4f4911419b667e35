"""The public functions and result types: each opens the data, calls a solver and wraps its result."""
