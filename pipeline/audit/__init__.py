"""Checks that find what is wrong or suspect in a dataset."""
