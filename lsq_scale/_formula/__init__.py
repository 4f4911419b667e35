"""From named columns to numeric blocks."""
