"""Corrects a scan's light, and finds the pixels in which it differs from its template."""
