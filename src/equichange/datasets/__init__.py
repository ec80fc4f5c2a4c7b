"""Example data. Nothing here needs a network."""

from ._influenza import influenza

__all__ = ["influenza"]
