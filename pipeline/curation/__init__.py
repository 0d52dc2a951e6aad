"""Counting and selecting images, and sending them to an annotation tool and back."""
