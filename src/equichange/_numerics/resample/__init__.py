"""Resampling: drawing resamples, and refitting a study in all of them at once."""
