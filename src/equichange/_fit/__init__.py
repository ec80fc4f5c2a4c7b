"""From `obs` and arguments to fitted studies, and from stored studies back to models."""
