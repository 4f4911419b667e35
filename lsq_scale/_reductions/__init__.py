"""Statistics of a block that can be merged, and the passes that collect them."""
