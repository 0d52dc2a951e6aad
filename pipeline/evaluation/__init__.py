"""Matching predictions to labels, the metrics, and their uncertainty."""
