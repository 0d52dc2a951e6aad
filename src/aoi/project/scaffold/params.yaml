# One entry per dataset, written by `aoi add`. Keep every section: DVC needs them.
# Write dates in quotes, as '2026-03-02'. DVC crashes on an unquoted date.
datasets: {}
