"""The colours of the plots and of the report's page."""

from collections.abc import Iterable, Mapping
from itertools import cycle

import numpy as np

# From the colour-blind-safe palette of Okabe and Ito.
CALL_COLORS = {"none": "#BBBBBB", "different": "#CC79A7", "equivalent": "#0072B2", "inverse": "#D55E00"}
DIRECTION_COLORS = {"none": CALL_COLORS["none"], "up": "#009E73", "down": "#7B4FA3"}
SERIES_COLORS = ["#009E73", "#7B4FA3", "#E69F00", "#56B4E9", "#CC79A7", "#0072B2", "#D55E00", "#000000"]
CONTROL_COLOR = "#777777"
INK, FAINT, NOT_TESTED = "#333333", "#999999", "#DDDDDD"
AGREEMENT_RAMP = [CALL_COLORS["inverse"], "white", CALL_COLORS["equivalent"]]
UP_DOWN_RAMP = [DIRECTION_COLORS["down"], "white", DIRECTION_COLORS["up"]]
# The colours end at this multiple of the lower quartile of the called effects.
_COLOR_RANGE = 4


def label_palette(labels: Iterable[str], control: str | None, given: Mapping[str, str]) -> dict[str, str]:
    """Give the control grey and the other labels colours in turn, unless the user has `given` them their own."""
    labels = sorted(dict.fromkeys(labels), key=lambda label: label != control)
    turns = cycle(SERIES_COLORS)
    return {label: given.get(label) or (CONTROL_COLOR if label == control else next(turns)) for label in labels}


def color_limit(effects: np.ndarray, called: np.ndarray) -> float:
    """End the colours where most of the called effects still show, so that a few huge ones do not bleach the rest."""
    sizes = np.abs(effects)
    largest = np.nanmax(sizes, initial=0)
    limit = min(largest, _COLOR_RANGE * np.nanquantile(sizes[called], 0.25)) if called.any() else largest
    return float(limit or 1)
