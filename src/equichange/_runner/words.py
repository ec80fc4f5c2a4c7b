"""Numbers and lists as a sentence has them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jinja2 import Environment


def count(n: int, noun: str, plural: str | None = None) -> str:
    """Write "1 gene" or "1,200 genes"."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def genes_that(n: int, verb: str, rest: str = "", noun: str = "gene") -> str:
    """Write "No gene changes", "1 gene changes" or "2 genes change", and the rest of the sentence."""
    verbs = {"are": "is", "have": "has", "go": "goes"}
    subject = f"No {noun}" if n == 0 else count(n, noun)
    return f"{subject} {verb if n > 1 else verbs.get(verb, verb + 's')} {rest}".strip() + "."


def up_and_down(n_tested: int, n_up: int, n_down: int) -> str:
    """Say how many genes were tested, and which way the calls go if there are any."""
    if n_up + n_down:
        return f"Of {count(n_tested, 'tested gene')}: {n_up:,} up, {n_down:,} down."
    return f"Genes tested: {n_tested:,}."


def joined(names: Iterable[object], limit: int = 6) -> str:
    """Write "a, b and c", or "a, b and 7 more"."""
    shown = [str(name) for name in names]
    if len(shown) > limit:
        shown[limit - 1 :] = [f"{len(shown) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def number(value: float) -> str:
    """Round to three digits, and write large numbers out."""
    if np.isinf(value):
        return "∞" if value > 0 else "−∞"
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}").replace("-", "−")


def span(values: Iterable[float]) -> str:
    """Write "3" or "3 to 8"."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(map(number, (ordered[0], ordered[-1]))))


def percent(share: float) -> str:
    """Write a level such as 0.05 as "5%"."""
    return f"{100 * share:g}%"


def sentences(*parts: str) -> str:
    """Join those that are not empty."""
    return " ".join(filter(None, parts))


_PROSE = Environment()
_PROSE.filters |= {"joined": joined, "number": number, "percent": percent}


def filled(template: str, values: dict[str, Any]) -> str:
    """Fill in a paragraph of plain text, which is a Jinja template."""
    return _PROSE.from_string(" ".join(template.split())).render(values).strip()
