"""Say in one line what a call decided that the user did not ask for."""

import sys
from collections.abc import Sequence

from .._checks.errors import Argument, Message
from .._checks.messages import logger
from .._store.records import Study

_MAX_NOTES = 6
# These name samples, so they come first.
_OF_SAMPLES = ("left out", "down-weighted")


def shift_note(shift: float) -> str:
    """Describe the removal of a shift."""
    return f"removed a shift of all log2 fold changes by {shift:.2g}"


def report_notes(studies: Sequence[Study]) -> None:
    """Print the studies' notes, each once."""
    largest = max((study.shift for study in studies), key=abs)
    labels: dict[str, list[str]] = {}
    for study in studies:
        for note in study.notes:
            labels.setdefault(shift_note(largest) if note == shift_note(study.shift) else note, []).append(study.label)
    parts = []
    for note in sorted(labels, key=lambda note: not note.startswith(_OF_SAMPLES))[:_MAX_NOTES]:
        if len(labels[note]) == 1:
            parts.append(f"{note} ({labels[note][0]})")
        else:
            parts.append(f"{note}{' or less' if note == shift_note(largest) else ''} ({len(labels[note])} studies)")
    if len(labels) > _MAX_NOTES:
        parts.append(f"and {len(labels) - _MAX_NOTES} more")
    scanpy = sys.modules.get("scanpy")
    if parts and (scanpy is None or scanpy.settings.verbosity >= scanpy.Verbosity.warning):
        tool = Argument(studies[0].made_by)
        logger.warning(Message("{tool} {notes}. See {@get.studies}.", tool=tool, notes="; ".join(parts)))
