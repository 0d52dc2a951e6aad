"""Inspection on the running line: following a camera's folder, and the operator's screen."""
