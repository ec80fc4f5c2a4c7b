"""The sections of docs/validation.md, which `lists.py` runs."""
