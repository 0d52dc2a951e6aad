"""Finds images that would leak between splits: copies of one exposure, and photos of one design."""
