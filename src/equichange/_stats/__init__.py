"""The statistics: arrays in, arrays and small dataclasses out."""
