"""The default detector: a quick look at the whole tile, then a close look at each candidate."""
