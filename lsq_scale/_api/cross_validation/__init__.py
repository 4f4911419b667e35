"""The cross-validated fits."""
