"""Another tool's predictions, read from its files and scored like our own."""
