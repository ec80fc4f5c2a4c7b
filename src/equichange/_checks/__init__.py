"""Checks of the input, labels, and messages."""
