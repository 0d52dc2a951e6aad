"""The DVC stages, one module each, and the `aoi` command."""
