"""The models of `anomalies`."""
