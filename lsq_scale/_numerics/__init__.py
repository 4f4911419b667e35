"""Double-double arithmetic, norms, tolerances, condition numbers, and our use of BLAS and LAPACK."""
