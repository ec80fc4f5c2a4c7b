"""Differential expression from the log ratios of two-colour arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_choice
from ..._checks.errors import InputError
from ..._fit.design import design_fit
from ..._fit.fitting import fit_each, fit_values
from ..._fit.options import FitOptions
from ..._fit.plans import FitPlan, named
from ..._fit.selection import selected_samples, split, study_column
from ..._fit.tables import contrast_studies
from ..._numerics.model.fit import gene_means
from ..._public import public
from ..._runner.run import run
from ..._store.dataset import Dataset, chosen_layer
from ..._store.inputs import STUDY_COLUMN
from ..._store.records import Contrast, Study
from ..de.storing import add_studies
from . import DE_RATIOS
from .model import LABEL, RatioModel, orientations


@public
def de_ratios(
    adata: AnnData,
    *,
    dye_swap: str | None = None,
    dye_effect: bool = False,
    study: str | None = None,
    name: str | None = None,
    groupby: str | None = None,
    donor: str | None = None,
    covariates: Sequence[str] | str = (),
    log_base: float | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: np.ndarray | pd.Series | str | None = None,
    n_jobs: int | None = None,
    key_added: str = "de",
    copy: bool = False,
) -> AnnData | None:
    """Test log ratios against zero with moderated t statistics: direct comparisons on two-colour arrays.

    An array that is far noisier than the others is down-weighted. The result is a study like those of
    :func:`equichange.tl.de`, which is also the function for arrays that compare each sample with a common reference.

    Parameters
    ----------
    adata
        Arrays × genes, as normalised log ratios of case over control. NaN marks a missing value.
    dye_swap
        The column of `obs` that marks the arrays that hold control over case: True and False, yes and no, 1 and 0,
        or a design column as in limma, where −1 marks them among 1s.
    dye_effect
        Whether to fit each gene's dye bias. That needs arrays of both orientations, and costs a degree of freedom.
    study
        The column of `obs` with one study per level. Default: the one that `pp.combine` made, if any.
    name
        The name of a single study. Default: its level of `study`, or else `"ratio"`.
    groupby
        A column of `obs`. Everything is repeated within each level; one with too few arrays is skipped.
    donor
        The column of `obs` that names the individual. Its arrays are modelled as correlated.
    covariates
        Columns of `obs` that the ratio depends on. `log_fc` is the ratio at their average.
    log_base
        The base of the logs. Default: 2, and values that do not look like log ratios are refused.
    mask_obs
        The arrays to use, as a boolean array or the name of a boolean column of `obs`.
    key_added
        Where to store the studies.

    Returns
    -------
    `None`, or the copy. Read the results with :func:`equichange.get.de`. They are stored in:

    `.varm[f"{key_added}_{statistic}"]`, `.uns[key_added]`
        As for :func:`equichange.tl.de`. `mean_expr` is the mean log2 ratio, since ratios hold no intensity.

    Examples
    --------
    >>> import anndata, numpy as np, equichange as ec
    >>> arrays = anndata.AnnData(np.array([[2.1, 0.1], [-1.9, 0.2], [1.8, -0.3], [-2.2, 0.0]]))
    >>> arrays.obs["swapped"] = [False, True, False, True]
    >>> ec.tl.de_ratios(arrays, dye_swap="swapped")
    >>> ec.get.de(arrays)["log_fc"].round(2).tolist()
    [2.0, -0.1]
    """
    check_choice("dye_effect", dye_effect, (False, True))
    options = FitOptions(
        scale="ratios", log_base=log_base, layer=chosen_layer(layer, use_raw), donor=donor, covariates=covariates
    )
    if dye_effect and dye_swap is None:
        raise ValueError("Only swapped arrays tell a dye effect from a change. Pass `dye_swap`, or drop `dye_effect`.")

    def compute() -> list[Study]:
        dataset = Dataset(adata)
        selected = selected_samples(dataset, mask_obs)
        signs = np.ones(len(selected)) if dye_swap is None else orientations(dataset.obs, dye_swap, selected)
        column = study_column(dataset, study)
        if groupby is not None and groupby == column:
            hint = f", which is {STUDY_COLUMN!r} after `pp.combine`" if column == STUDY_COLUMN else ""
            raise InputError(
                "{@groupby} must be another column than {@study}{hint}; got {groupby!r}.", hint=hint, groupby=groupby
            )
        plans = [
            FitPlan("ratio", {level or LABEL: Contrast(LABEL)}, group, np.flatnonzero(arrays), group is not None)
            for level, members in split(dataset, selected, column, "study").items()
            for group, arrays in split(dataset, members, groupby, "groupby").items()
        ]
        return fit_each(named(plans, name), lambda plan: [fit(dataset, plan, signs)])

    def fit(dataset: Dataset, plan: FitPlan, signs: np.ndarray) -> Study:
        design = design_fit(
            dataset, plan, options, lambda _, left: RatioModel(signs[left.samples], dye_effect, left.label)
        )
        fitted = fit_values(design)
        (tested,) = contrast_studies(fitted)
        mean = gene_means(fitted.values * signs[fitted.design.plan.samples])
        return replace(tested, table=tested.table.assign(mean_expr=mean))

    store = partial(add_studies, key=key_added, are_named=name is not None)
    return run(adata, DE_RATIOS, compute, store, key_added=key_added, copy=copy)
