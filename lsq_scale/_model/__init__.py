"""Passive records: what is known of the data, and of a fit."""
