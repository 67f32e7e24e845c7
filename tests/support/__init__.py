"""Helpers and test doubles."""
