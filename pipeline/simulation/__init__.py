"""Shared code for the seeded, simulated production lines that serve for trials and tests."""

from datetime import date

FIRST_DAY = date(2026, 3, 2)
# A manifest column and its value. Every simulated image has it, so that a report can say that its
# data is simulated wherever the images go.
ORIGIN = "origin", "simulated"
