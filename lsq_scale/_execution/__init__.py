"""Running work: the tree of merges, threads, Dask, devices and progress."""
