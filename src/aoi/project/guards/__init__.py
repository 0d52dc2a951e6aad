"""Sets git and DVC up for a project, and keeps them from losing or mixing up data."""
