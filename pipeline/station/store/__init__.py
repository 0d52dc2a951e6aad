"""A station's record: its verdicts in SQLite, some pictures, and the part counter."""
