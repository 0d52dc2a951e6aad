"""Reading scans, registering them to a template, and cutting them into tiles."""
