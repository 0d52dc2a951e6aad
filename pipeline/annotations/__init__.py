"""Labels: reading them from any tool, correcting them, and writing them back."""
