"""From bytes to cells, and from cells to numbers and labels. Every reader of a table builds on this."""
