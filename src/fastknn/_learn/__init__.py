"""Predictions, and the choice of k and of feature weights."""
