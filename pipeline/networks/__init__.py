"""The torch modules that several tasks share."""
