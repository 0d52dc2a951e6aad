"""A seeded production line, for trying the product and for tests."""
