"""Defective samples made from good ones."""
