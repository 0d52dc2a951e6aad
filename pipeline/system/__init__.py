"""What all else stands on: errors, whole writes, zips, caches, processes and threads."""
