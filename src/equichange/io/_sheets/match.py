"""Match the rows of a sample sheet with the samples of a matrix, by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import TypeAlias

import pandas as pd

from ..._checks.errors import InputError
from ..._checks.messages import listing, logger
from ..._checks.missing import is_number
from .._table.headings import is_row_names, simplify
from .read import SampleSheet

Words: TypeAlias = tuple[str, ...]

_NAMES_SAMPLES = re.compile(r"index|id|name|label|file(name)?|run|sample(id|name)?")
# Headings that describe one run of a sample, in the sheets of nf-core, the SRA and ArrayExpress.
_OF_A_RUN = re.compile(
    "lane|run|unit|tech|batch|pool|fastq|file|read|flowcell|barcode|index|librar|instrument|spot|date"
    "|comment|protocol|assay|scan"
)
_NEGATIONS = ("non", "no", "not", "un", "anti")
_MAX_WORDS = 40


@dataclass
class _Attempt:
    """How one column of the sheet matches the samples."""

    column: str
    labels: list[str]
    found: dict[str, str]
    """The label of each sample that has one to itself."""

    @property
    def rows(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, label in enumerate(self.labels):
            rows[label].append(row)
        return {name: rows[label] for name, label in self.found.items()}

    @property
    def is_headed_as_names(self) -> bool:
        """Whether the heading says so. Numbers under `id` or `run` may just count the rows."""
        key = simplify(self.column)
        are_numbers = all(label.isdecimal() for label in self.labels)
        return _NAMES_SAMPLES.fullmatch(key) is not None and (key.startswith("sample") or not are_numbers)


def match_samples(names: Sequence[str], sheet: SampleSheet, genes: pd.Index) -> pd.DataFrame:
    """Return a row for each sample that the sheet describes, in the order of the samples."""
    columns = sheet.columns()
    if not len(sheet.rows) or not columns:
        raise ValueError("The sample sheet is empty. It needs a row per sample.")
    if any(len(set(labels)) == len(labels) and not _counts_rows(heading, labels) for heading, labels in columns):
        columns = [column for column in columns if not _counts_rows(*column)]
    best = _best_attempt(names, columns)
    if not best.found and genes.isin(best.labels).sum() >= len(best.labels) > 1:
        raise ValueError("The sheet names the matrix's rows, not its columns. Transpose it, so that genes are in rows.")

    used = set(best.found.values())
    lone = [name for name in names if name not in best.found]
    unused = [label for label in dict.fromkeys(best.labels) if label and label not in used]
    if _is_mismatch(best, lone, unused):
        raise InputError(
            "The matrix has {n_samples} samples and the sheet {n_rows} rows, and {n_matched} match by name. Samples "
            "without one row of their own: {lone}. Rows without a sample, by {column!r}: {unused}. Write the names "
            "alike, in a column `sample`. To read only some columns of the matrix, list them in {@values=}.",
            n_samples=len(names),
            n_rows=len(best.labels),
            n_matched=len(best.found),
            lone=listing(lone),
            column=best.column,
            unused=listing(unused),
        )
    obs = _one_row_each(sheet, best.rows).loc[[name for name in names if name in best.found]]
    if lone:
        logger.warning("Leaving out the columns that the sample sheet lacks (%d): %s.", len(lone), listing(lone, 30))
    if unused:
        logger.warning("Leaving out the samples that the matrix lacks (%d): %s.", len(unused), listing(unused, 30))
    if similar := next((pair for pair in best.found.items() if pair[0] != pair[1]), None):
        logger.info("Samples are matched by similar names, such as %r and %r.", *similar)
    return obs


def _counts_rows(heading: str, labels: list[str]) -> bool:
    """Recognise the row numbers that R and pandas write. They name the samples only if no other column can."""
    numberings = ({str(row + first) for row in range(len(labels))} for first in (0, 1))
    return is_row_names(simplify(heading)) and set(labels) in numberings


def _best_attempt(names: Sequence[str], columns: list[tuple[str, list[str]]]) -> _Attempt:
    """Take the column that matches most samples, by the strictest way that does."""
    ways = [_ways(names, heading, list(dict.fromkeys(filter(None, labels)))) for heading, labels in columns]
    best: list[_Attempt] = []
    for matches in zip(*ways, strict=True):
        attempts = [_Attempt(*column, found) for column, found in zip(columns, matches, strict=True)]
        most = max(len(attempt.found) for attempt in attempts)
        if not best or most > len(best[0].found):
            best = [attempt for attempt in attempts if len(attempt.found) == most]
        if most == len(names):
            break
    if not best[0].found:
        return max(best, key=lambda attempt: (attempt.is_headed_as_names, _variety(attempt.labels)))
    # Another column may name each sample's partner.
    best = [attempt for attempt in best if attempt.is_headed_as_names] or best
    if any(attempt.rows != best[0].rows for attempt in best):
        raise ValueError(
            f"The sheet's columns {listing(attempt.column for attempt in best)} all hold the samples' names, in "
            "different orders. Call only the right one `sample`."
        )
    return best[0]


def _variety(labels: list[str]) -> tuple[int, int]:
    """Names differ from row to row, and are words more often than numbers."""
    return len(set(labels)), sum(not is_number(label) for label in set(labels))


def _ways(names: Sequence[str], heading: str, labels: list[str]) -> Iterator[dict[str, str]]:
    """Match from strict to loose. All samples go the same way, so `treated_1` cannot take `non-treated_1` alone."""
    exact = set(labels)
    yield {name: name for name in names if name in exact}
    # A spreadsheet turns 001 into 1. Under another heading, such numbers may count rows or replicates.
    numbers = exact if re.fullmatch("sample(id|name)?", simplify(heading)) else set()
    unpadded = [(name, re.sub(r"^0+(?=\d+$)", "", name)) for name in names]
    yield _one_to_one([pair for pair in unpadded if pair[1] in numbers])
    for skipped in range(_MAX_WORDS):
        for has_ending in (False, True):
            yield _one_to_one(_within(names, labels, skipped, has_ending))
            yield _one_to_one([pair[::-1] for pair in _within(labels, names, skipped, has_ending)])


def _within(longer: Sequence[str], shorter: Sequence[str], skipped: int, has_ending: bool) -> list[tuple[str, str]]:
    """Pair each longer name with the shorter ones that it spells after `skipped` words. A number alone is no part."""
    longer = [name for name in longer if len(_words(name)) > skipped + has_ending]
    by_words = defaultdict(list)
    for name in shorter if longer else ():
        if not (skipped or has_ending) or not "".join(_words(name)).isdecimal():
            by_words[_words(name)].append(name)
    sizes = {len(words) for words in by_words if words}
    pairs = []
    for name in longer:
        front, rest = _words(name)[:skipped], _words(name)[skipped:]
        if not (front and front[-1] in _NEGATIONS):
            parts = [rest[:size] for size in sizes if size < len(rest)] if has_ending else [rest]
            pairs += [(name, other) for part in parts for other in by_words.get(part, ())]
    return pairs


@lru_cache(maxsize=2**16)
def _words(name: str) -> Words:
    """Split a name into runs of letters and numbers. R puts an X before a name that starts with a digit."""
    return tuple(re.findall(r"\d+|[^\W\d_]+", re.sub(r"^X(?=\d)", "", name).casefold())[:_MAX_WORDS])


def _one_to_one(pairs: list[tuple[str, str]]) -> dict[str, str]:
    names, labels = Counter(name for name, _ in pairs), Counter(label for _, label in pairs)
    return {name: label for name, label in pairs if names[name] == labels[label] == 1}


def _is_mismatch(best: _Attempt, lone: list[str], unused: list[str]) -> bool:
    """Tell a misspelling from samples that only one side has. It leaves similar names over on both sides, or many."""
    if len(best.found) <= min(len(lone), len(unused) + best.labels.count("")):
        return True
    # Batches 1 and 2 do not name the samples 1 and 2 of six.
    if len(lone) >= len(best.found) and len(set(best.labels)) < len(best.labels) and not best.is_headed_as_names:
        return True
    others = [simplify(label) for label in unused[:100]]
    return any(
        get_close_matches(key, others, cutoff=0.5) or any(key in other or other in key for other in others)
        for key in map(simplify, lone[:100])
    )


def _one_row_each(sheet: SampleSheet, rows: dict[str, list[int]]) -> pd.DataFrame:
    """Merge the rows that a sample has for its lanes, without the columns that describe a lane."""
    obs = sheet.select([row for positions in rows.values() for row in positions])
    samples = pd.Index([name for name, positions in rows.items() for _ in positions])
    if samples.is_unique:
        return obs.set_axis(samples)
    by_sample = obs.groupby(samples, sort=False)
    differs = by_sample.nunique() > 1
    of_lanes = obs.columns[differs.any()]
    for column in of_lanes:
        is_shared = samples.to_series().groupby(obs[column].to_numpy()).nunique().max() > 1
        if is_shared and not _OF_A_RUN.search(simplify(column)):
            sample = differs[column].idxmax()
            raise ValueError(
                f"The sheet's rows of the sample {sample!r} disagree on {column!r}: "
                f"{listing(obs[column][samples == sample].dropna().unique())}. Correct them, or remove that column."
            )
    logger.info("The rows of each sample are merged, without the columns in which they differ: %s.", listing(of_lanes))
    return by_sample.first().drop(columns=of_lanes)
