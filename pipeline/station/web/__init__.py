"""A station over HTTP: inspection, health, metrics, and the operator's page."""
