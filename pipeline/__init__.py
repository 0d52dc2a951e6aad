"""The library behind `aoi`: typed functions on arrays and tables, free of click and DVC."""
