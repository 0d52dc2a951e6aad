"""`aoi add`: what to copy, whether the pipeline could run with it, and the copying."""
