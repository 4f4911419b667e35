"""Many small Gram matrices at once, in extended precision: one for each group, or for each window."""
