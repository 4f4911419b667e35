"""Double-double arithmetic, norms that cannot overflow, and LAPACK without the interpreter lock."""
