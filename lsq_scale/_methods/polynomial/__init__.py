"""Polynomials in one column."""
