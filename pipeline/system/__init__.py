"""The lowest layer: errors, atomic writes, zips, caches, processes and threads."""
