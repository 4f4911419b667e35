"""lsq_scale against its peers and its targets, in one run."""
