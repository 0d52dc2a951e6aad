"""Finds images that would leak between splits: copies of one capture, and photos of one design."""
