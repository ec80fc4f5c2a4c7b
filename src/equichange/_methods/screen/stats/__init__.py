"""The statistics of screens, on arrays."""
