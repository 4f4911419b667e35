"""The source for Dask arrays and frames."""
