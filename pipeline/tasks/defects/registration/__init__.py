"""Registers a scan or a photo to its template, and cuts it into matching tiles."""
