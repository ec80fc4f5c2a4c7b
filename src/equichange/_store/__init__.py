"""Studies and results in an AnnData. No other code touches `.varm` or `.uns`."""
