"""The models for bare-board defects."""
