"""The models for printed codes."""
