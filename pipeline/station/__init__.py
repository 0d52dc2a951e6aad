"""Inspection on the running line: frames come in, and verdicts go to the PLC, page and store."""
