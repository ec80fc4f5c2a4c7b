"""Overlap of ranked gene lists (Blangiardo et al. 2010), and the tests of it."""
