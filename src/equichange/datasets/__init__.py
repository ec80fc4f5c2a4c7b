"""Example data. Nothing here needs a network."""

from ._cohorts import simulate_cohorts
from ._influenza import influenza

__all__ = ["influenza", "simulate_cohorts"]
