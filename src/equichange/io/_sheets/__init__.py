"""Sample sheets, and how their rows find the samples of a matrix."""
