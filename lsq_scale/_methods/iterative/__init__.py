"""Gradient descent, without a p × p matrix."""
