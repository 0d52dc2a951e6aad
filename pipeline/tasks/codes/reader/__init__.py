"""Reads dotted and stroked print, with a network that was trained on rendered text alone."""
