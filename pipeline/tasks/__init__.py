"""One package for each kind of inspection. Each implements `aoi.pipeline.schema.task.Task`."""
