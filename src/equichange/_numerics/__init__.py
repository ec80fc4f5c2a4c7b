"""The statistics that several methods use. Arrays go in, and small dataclasses come out."""
