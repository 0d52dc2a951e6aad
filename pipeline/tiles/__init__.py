"""Cuts prepared images into tiles, stores those in shards, and reads them back."""
