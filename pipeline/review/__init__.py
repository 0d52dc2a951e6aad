"""Browsing a dataset in FiftyOne, and turning edits into corrections."""

from aoi.pipeline.system.privacy import opt_out

opt_out()  # before any module here imports FiftyOne
