"""Checks a scan's copper against its template's by rules, for the faults that no model knows."""
