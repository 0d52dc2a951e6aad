"""The models for components."""
