"""The sections of docs/validation.md and results/error_rates.md, which `lists.py` runs."""
