"""Browsing a dataset in FiftyOne, and turning edits into corrections."""
