"""The saved format, over the records of a fit and of a summary."""
