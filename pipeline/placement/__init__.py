"""Pick-and-place files: reading them, fitting them to a photo, and naming calls after them."""
