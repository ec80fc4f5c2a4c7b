"""What the values are: counts, intensities or logs."""
