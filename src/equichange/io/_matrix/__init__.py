"""Matrices of genes × samples."""
