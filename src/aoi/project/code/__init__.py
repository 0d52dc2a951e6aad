"""Hashes of the source code that each stage uses."""
