"""One package for each task. `aoi.pipeline.task` lists them, and says what such a package holds."""
