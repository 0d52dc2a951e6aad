"""Automated optical inspection: from a line's raw images to a dataset, a model and verdicts."""
