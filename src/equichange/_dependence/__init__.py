"""What studies share, and how co-expressed their noise is.

`identities` recognises samples and individuals, `links` turns those into correlations, and `policy` says which
correlation a method takes for which purpose. `nulls` permutes samples accordingly.
"""
