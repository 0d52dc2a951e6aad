"""The library behind `aoi`: typed functions on arrays and tables, free of click and DVC."""

import os

# These libraries phone home unless told otherwise before they are imported.
os.environ.setdefault("FIFTYONE_DO_NOT_TRACK", "true")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
# Or pydantic reads the metadata of every installed package, at each start.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
# libvips prints a warning for every private TIFF tag that a scanner writes.
os.environ.setdefault("VIPS_WARNING", "0")
