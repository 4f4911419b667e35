"""Saving and loading a Fit or a Summary."""
