"""Ask one study whether the signature of the others holds in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._checks.messages import listing, logger
from .._fit.stored import load_model, study_design, tested_genes
from .._numerics.holdout import Signatures, agreement, capped, concordance, sides, table_test
from .._numerics.model.linear import Design
from .._numerics.signature import signature_test
from .comparison import Comparison

# The level at which tools that are about something else name an opposing study.
_ALPHA = 0.05
# A study opposes "the rest" only if they agree, at least by this share of its disagreement.
_CONSENSUS = 0.25


@dataclass(frozen=True)
class Check:
    """How a signature fares in a study."""

    agrees: bool
    pval: float
    """Two-sided."""
    auc: float = np.nan
    samples: pd.DataFrame | None = None
    """`sample`, `label`, `effect` and `score`; `None` for a table."""


class HoldOut:
    """The studies of a comparison, each to be held out in turn."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self.z = comparison, capped(comparison.dependence.scores)

    @cached_property
    def _signatures(self) -> Signatures:
        return Signatures(self.z)

    def check(self, number: int, others: np.ndarray, correlation: np.ndarray | None = None) -> Check:
        """Test the signature of the `others`, a mask, in one study."""
        study = self._comparison.studies[number]
        correlation = self._comparison.dependence.estimated if correlation is None else correlation
        weights, by_table = self._signatures.for_study(number, others, correlation), not study.has_samples
        if by_table:
            effects, pvalues = table_test(self.z[:, number], weights)
        else:
            model, units = load_model(study), study_design(study).units
            test = signature_test(model.values, model.design, weights[:, tested_genes(study)], units["weight"])
            effects, pvalues = test.effect, test.pval
        if np.isnan(pvalues).any():
            return Check(False, np.nan)
        weaker = int(np.argmax(pvalues))
        pval = pvalues[weaker] if effects[0] * effects[1] > 0 else 1.0
        if by_table:
            return Check(effects[weaker] > 0, pval)
        compared = slice(None) if study.kind == "ratio" else _are_compared(model.design)
        scores, effect, units = test.scores[weaker][compared], model.design.effect[compared], units.take(compared)
        # A log ratio is a comparison by itself.
        auc = np.mean(scores * effect > 0) if study.kind == "ratio" else concordance(scores, effect)
        samples = units.frame()[["sample", "label"]].assign(effect=effect, score=scores / np.sqrt(np.mean(scores**2)))
        return Check(effects[weaker] > 0, pval, auc, samples)

    def opposing(self, alpha: float = _ALPHA) -> np.ndarray:
        """Mark the studies that oppose a majority which agrees, the clearest first, so that none hides another."""
        side, rest = sides(self.z), np.ones(self.z.shape[1], bool)
        # Several swapped studies spoil the consensus that each of them is judged by, so they go together.
        if np.sum(side < 0) > 1 and self._all_oppose(side < 0, side > 0, alpha):
            if side.sum() == 0:
                return ~rest
            rest = side >= 0
        while rest.sum() - 1 > len(rest) / 2:
            with_rest, others = agreement(self.z[:, rest]), rest.copy()
            suspect = np.flatnonzero(rest)[np.argmin(with_rest)]
            others[suspect] = False
            consensus = np.median(agreement(self.z[:, others]))
            if with_rest.min() > consensus / 2 or consensus < _CONSENSUS * abs(with_rest.min()):
                break
            if not self._opposes(suspect, others, alpha):
                break
            rest = others
        return ~rest

    def tied_sides(self, alpha: float) -> np.ndarray | None:
        """Return 1, -1 or 0 for each study, if two sides of equal size oppose each other."""
        side = sides(self.z)
        is_tie = side.sum() == 0 and all(self._all_oppose(side == sign, side == -sign, alpha) for sign in (1, -1))
        return side if is_tie else None

    def _all_oppose(self, suspects: np.ndarray, others: np.ndarray, alpha: float) -> bool:
        # The sides were chosen to differ, which a stricter level makes up for.
        return all(self._opposes(number, others, alpha / len(others)) for number in np.flatnonzero(suspects).tolist())

    def _opposes(self, number: int, others: np.ndarray, alpha: float) -> bool:
        check = self.check(number, others)
        return not check.agrees and check.pval < alpha

    def name_opposing(self) -> pd.DataFrame:
        """Warn of the studies that oppose the rest, and return the columns `study` and `opposes`."""
        names, group, opposes = self._comparison.names, self._comparison.group, self.opposing()
        if opposes.any():
            logger.warning(
                "The changes in %s%s oppose those in the other studies. If that is unexpected, check whether case and "
                "control are swapped there; `tl.holdout` shows more, and `studies=` leaves a study out.",
                listing(names[opposes]),
                "" if group is None else f" (in {group!r})",
            )
        return pd.DataFrame({"study": names, "opposes": opposes})


def _are_compared(design: Design) -> np.ndarray:
    """Mark the samples whose block has both sides. A donor with one sample scores 0 whatever its genes do."""
    if design.blocks is None:
        return np.ones(len(design.effect), bool)
    return pd.Series(design.effect).groupby(design.blocks).transform("nunique").to_numpy() > 1
