"""Gerber and drill files, drawn as a template for a scan."""
