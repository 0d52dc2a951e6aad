"""Training samples, real or synthetic: windows of stored tiles with their labels."""
