"""Sources: where the blocks come from, and how a function is run over all of them."""
