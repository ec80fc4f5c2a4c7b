"""The noise that the studies of a screen share, through their control cells and through cells with several guides."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from .._numerics.pairs import Pairs
from .._store.records import Screen, Study


class ScreenLinks:
    """Matrices are studies × studies. The screens under one key have no cell in common."""

    def __init__(self, studies: Sequence[Study]) -> None:
        self._studies = studies
        self._members: dict[Screen, list[int]] = {}
        self._screen = np.full(len(studies), -1)
        for number, study in enumerate(studies):
            if study.screen is not None:
                members = self._members.setdefault(study.screen, [])
                members.append(number)
                self._screen[number] = members[0]

    @cached_property
    def both(self) -> np.ndarray:
        """Where both come from screens, so that all they share is known."""
        return np.outer(self._screen >= 0, self._screen >= 0)

    @cached_property
    def same(self) -> np.ndarray:
        """Where two studies have the same control cells."""
        return self.both & (self._screen == self._screen[:, None]) & ~np.eye(len(self._screen), dtype=bool)

    @cached_property
    def correlation(self) -> np.ndarray:
        """Of the noise of a typical gene. It is 0 for a study that is no screen's."""
        return self._first_rows(len(self._studies))

    def of_pairs(self, pairs: Pairs) -> np.ndarray:
        """Return the `correlation` of some pairs, without that of all if they share their first study."""
        return self._first_rows(int(pairs.first.max(initial=0)) + 1)[pairs.first, pairs.second]

    def _first_rows(self, n_rows: int) -> np.ndarray:
        correlation = np.zeros((n_rows, len(self._studies)))
        for screen, numbers, sources in self._sources():
            first = np.flatnonzero(numbers < n_rows)
            terms, cells = sources[:, : screen.n_terms].toarray(), sources[:, screen.n_terms :]
            # A cell among the controls of all others moves their estimates the opposite way.
            by_controls = terms[first] @ terms.T * (-1 if screen.among_controls else 1)
            correlation[np.ix_(numbers[first], numbers)] = by_controls + (cells[first] @ cells.T).toarray()
        return correlation.clip(-0.999, 0.999)

    def _sources(self) -> Iterator[tuple[Screen, np.ndarray, sparse.csr_array]]:
        for screen, numbers in self._members.items():
            member, source, weight = (screen.sources[name].to_numpy() for name in ("member", "source", "weight"))
            chosen = [self._studies[number].extras["member"] for number in numbers]
            # The rows are sorted by member.
            starts = np.searchsorted(member, np.arange(member[-1] + 2))
            shape = len(starts) - 1, max(source.max() + 1, screen.n_terms)
            yield (
                screen,
                np.array(numbers),
                sparse.csr_array((weight, source, starts), shape=shape)[chosen].astype(float),
            )
