"""Predictions, and the choice of k."""
