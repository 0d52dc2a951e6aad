"""The public Python API. Import its names from `aoi` itself."""
