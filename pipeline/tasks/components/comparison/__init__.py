"""Judges an assembled board part by part, against photos of good ones."""
