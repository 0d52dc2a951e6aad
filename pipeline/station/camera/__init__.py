"""Turns the files that a camera writes into a folder into frames, each exactly once."""
