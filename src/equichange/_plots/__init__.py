"""The canvas, and the plots that serve several methods."""
