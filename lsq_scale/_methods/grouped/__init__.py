"""A fit for each group of rows, and the batched solver that rolling fits share."""
