"""Four-parameter log-logistic curves for many genes, with information shared across them."""
