"""Example data. Nothing here needs a network."""

from ._cohorts import simulate_cohorts
from ._dose import simulate_dose_response
from ._eci import simulate_eci
from ._influenza import influenza
from ._screen import simulate_screen
from ._two_groups import simulate_two_groups

__all__ = [
    "influenza",
    "simulate_cohorts",
    "simulate_dose_response",
    "simulate_eci",
    "simulate_screen",
    "simulate_two_groups",
]
