"""What studies share, and how co-expressed their noise is."""
