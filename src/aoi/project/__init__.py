"""A project on disk: its parameters, its paths, its git and DVC state."""
