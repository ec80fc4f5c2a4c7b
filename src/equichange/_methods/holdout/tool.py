"""Leave one study out, and test the signature of the others in it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison
from ..._comparison.holdout import Check, HoldOut
from ..._numerics.parallel import run_tiles
from ..._public import public
from ..._runner.run import run_comparison
from . import HOLDOUT


@public
def holdout(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "holdout",
    copy: bool = False,
) -> AnnData | None:
    """Build a signature from all other studies, and see whether it separates each study's own samples.

    A study that opposes a majority, as one with swapped labels does, is left out of the others' signatures. Where
    two sides of equal size oppose each other, as two studies can, both get `opposes`: the data cannot say which is odd.
    A table has no samples and so no AUC; its verdict comes from its statistics.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables.
    studies
        The names of two or more studies. Default: all.
    alpha
        The p-value below which a study agrees or opposes.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.holdout`. It is stored in:

    `.uns[key_added]`
        `table`, with the columns of `get.holdout`; `scores`, with a row per sample that is compared; `sources`; and
        `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ill = adata.obs["outcome"] == "symptomatic"
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=ill)
    >>> ec.tl.holdout(adata)
    >>> ec.get.holdout(adata)["auc"].tolist()
    [1.0, 1.0]
    """

    def compare(comparison: Comparison) -> dict[str, pd.DataFrame]:
        held_out, testable = HoldOut(comparison), comparison.dependence.allows_test(HOLDOUT.function)
        trusted = ~held_out.opposing(alpha)
        side = held_out.tied_sides(alpha) if trusted.all() else None
        if side is not None and testable:
            _warn_of_tie(comparison, side)

        def check_study(number: int) -> Check:
            others = trusted & (np.arange(len(trusted)) != number)
            if side is not None and side[number]:
                # Otherwise the side with the larger studies would seem to be right.
                others = side == -side[number]
            return held_out.check(number, others)

        rows, scores = [], []
        for study, check in zip(comparison.studies, run_tiles(check_study, range(len(trusted))), strict=True):
            pval = check.pval if testable else np.nan
            verdict = ("agrees" if check.agrees else "opposes") if pval < alpha else "unclear"
            rows.append((study.name, check.auc, pval, verdict))
            if check.samples is not None:
                scores += [(study.name, *row) for row in check.samples.itertuples(index=False)]
        table = pd.DataFrame(rows, columns=["study", "auc", "pval", "verdict"])
        by_sample = pd.DataFrame(scores, columns=["study", "sample", "label", "effect", "score"])
        return {"table": table, "scores": by_sample.astype({"effect": float, "score": float})}

    params = {"alpha": alpha, "independent": independent}
    return run_comparison(adata, HOLDOUT, compare, params, studies, across, de_key, key_added, copy)


def _warn_of_tie(comparison: Comparison, side: np.ndarray) -> None:
    names, first = comparison.names, side[np.flatnonzero(side)[0]]
    logger.warning(
        "The changes in %s oppose those in %s%s. No majority says which side is the odd one, so both get `opposes`. "
        "If that is unexpected, check case and control on both sides.",
        listing(names[side == first]),
        listing(names[side == -first]),
        "" if comparison.group is None else f" (in {comparison.group!r})",
    )
