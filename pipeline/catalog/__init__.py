"""What a raw folder holds: its images, templates, dates and manifests."""
