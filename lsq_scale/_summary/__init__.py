"""The small, mergeable description of a tall problem, and the reductions that produce it."""
