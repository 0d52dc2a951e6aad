"""Finds a scan's template, and works out its tone of copper and its scale."""
