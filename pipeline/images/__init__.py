"""Reads image files and arrays of any size, resamples them, and measures their blur."""
