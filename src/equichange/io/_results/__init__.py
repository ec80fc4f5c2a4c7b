"""Tables of differential expression. A new tool needs its signature in `tools`, and its headings in `_table`."""
