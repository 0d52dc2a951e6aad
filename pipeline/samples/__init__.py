"""What training may see: windows of stored tiles with their labels, real or synthetic."""
