"""Differential expression from the log ratios of two-colour arrays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_choice
from ..._checks.errors import UnfitStudyError
from ..._checks.labels import as_list, obs_labels
from ..._checks.messages import listing
from ..._docs import documented
from ..._fit.columns import Built, complete_samples, covariate_columns
from ..._fit.fitting import Settings, fit_built, fit_each
from ..._fit.names import name_guard
from ..._fit.plans import Plan, named
from ..._fit.selection import selected_samples, split, study_column
from ..._numerics.model.experiment import Experiment
from ..._numerics.model.fit import gene_means
from ..._numerics.model.linear import Design, residual_df
from ..._runner.run import run
from ..._scale.signs import LARGEST_LOG
from ..._scale.values import Measured, read_finite
from ..._store.inputs import STUDY_COLUMN
from ..._store.records import Contrast, Study
from ..._store.studies import write_studies

_LABEL = "ratio"
_SIGNS = {"true": -1, "yes": -1, "1": -1, "false": 1, "no": 1, "0": 1}
_DESIGN_SIGNS = {"-1": -1, "1": 1}
# Among so many genes, some log ratio is negative.
_ENOUGH_TO_JUDGE = 100


@documented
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
    mask_obs: np.ndarray | pd.Series | str | None = None,
    key_added: str = "de",
    copy: bool = False,
) -> AnnData | None:
    """Test log ratios against zero with moderated t statistics: direct comparisons on two-colour arrays.

    The result is a study like those of :func:`equichange.tl.de`, which is also the function for arrays that compare
    each sample with a common reference.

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
    layer
    mask_obs
        The arrays to use, as a boolean array or the name of a boolean column of `obs`.
    key_added
        Where to store the studies.
    copy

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
    if log_base is not None:
        check_between("log_base", log_base, 1, np.inf)
    if dye_effect and dye_swap is None:
        raise ValueError("Only swapped arrays tell a dye effect from a change. Pass `dye_swap`, or drop `dye_effect`.")

    def compute() -> list[Study]:
        selected = selected_samples(adata, mask_obs)
        signs = np.ones(adata.n_obs) if dye_swap is None else _orientations(adata, dye_swap, selected)
        column = study_column(adata, study)
        if groupby is not None and groupby == column:
            hint = f", which is {STUDY_COLUMN!r} after `pp.combine`" if column == STUDY_COLUMN else ""
            raise ValueError(f"`groupby` must be another column than `study`{hint}; got {groupby!r}.")
        plans = [
            Plan("ratio", {level or _LABEL: Contrast(_LABEL)}, group, np.flatnonzero(arrays), group is not None)
            for level, members in split(adata, selected, column, "study").items()
            for group, arrays in split(adata, members, groupby, "groupby").items()
        ]
        return fit_each(named(plans, name), lambda plan: [fit(plan, signs)])

    def fit(plan: Plan, signs: np.ndarray) -> Study:
        needed = [(column, "covariates") for column in as_list(covariates)]
        complete, notes = complete_samples(adata.obs.iloc[plan.samples], needed, plan.label)
        plan = replace(plan, samples=plan.samples[complete])
        design = _ratio_design(
            adata.obs.iloc[plan.samples], signs[plan.samples], as_list(covariates), dye_effect, plan.label
        )
        values = read_finite(adata, plan.samples, layer, plan.label)
        if log_base is None:
            _refuse_other_scales(values, plan.label)
        contrast = Contrast(_LABEL, weights=tuple(design.regression.on_columns[0]))
        built = Built(Experiment.of(design), dict.fromkeys(plan.studies, contrast), np.full(len(plan.samples), _LABEL))
        bases = np.full(len(plan.samples), float(log_base or 2))
        measured = Measured(plan.samples, values, values * np.log2(bases), "log", {"log_base": bases}, [])
        (fitted,) = fit_built(adata, plan, built, measured, Settings("limma", layer=layer, donor=donor), notes)
        mean = gene_means(measured.values * design.effect)
        return replace(fitted, table=fitted.table.assign(mean_expr=mean))

    def store(target: AnnData, studies: list[Study]) -> None:
        write_studies(target, key_added, studies, guard=name_guard(target, studies) if name is None else None)

    return run(adata, "de", compute, store, key_added=key_added, copy=copy)


def _orientations(adata: AnnData, column: str, selected: np.ndarray) -> np.ndarray:
    """Return −1 for swapped arrays and 1 for the others."""
    labels = obs_labels(adata.obs, column, "dye_swap")
    if (unmarked := selected & labels.isna()).any():
        raise ValueError(
            f"`obs[{column!r}]` does not say whether {listing(adata.obs_names[unmarked], 4)} are swapped. Fill it in, "
            "or leave them out with `mask_obs`."
        )
    words = [label.strip().lower() for label in labels.categories]
    meaning = _DESIGN_SIGNS if "-1" in words else _SIGNS
    signs = np.array([meaning.get(word, np.nan) for word in words], float)[labels.codes]
    # All 1s may mean that every array is swapped, or that none is.
    if np.isnan(signs[selected]).any() or words == ["1"]:
        raise ValueError(
            f"`obs[{column!r}]` must tell which arrays are swapped, but holds {listing(labels.categories)}. "
            "Make it a column that is True for the swapped arrays and False for the others."
        )
    return signs


def _ratio_design(
    obs: pd.DataFrame, signs: np.ndarray, covariates: Sequence[str], dye_effect: bool, label: str
) -> Design:
    n_arrays = len(obs)
    if n_arrays < 2:
        raise UnfitStudyError(
            f"There is only 1 array in {label}, and a test needs at least 2. Add arrays, or leave it out "
            "with `mask_obs`."
        )
    columns = np.hstack([np.zeros((n_arrays, 0)), *(covariate_columns(obs[name], label) for name in covariates)])
    # The dye bias is the same on every array, whichever way it was labelled: it is an intercept.
    intercept = np.zeros(n_arrays, int) if dye_effect else None
    design = Design(signs, (columns - columns.mean(axis=0)) * signs[:, None], intercept)
    if not dye_effect and not residual_df(design):
        raise UnfitStudyError(
            f"In {label}, the {n_arrays} arrays leave no replication. Add arrays, or remove `covariates`."
        )
    if not residual_df(design):
        raise UnfitStudyError(
            f"In {label}, a dye effect needs arrays of both orientations, and at least "
            f"{3 + columns.shape[1]} in all. Add arrays, or drop `dye_effect`."
        )
    return design


def _refuse_other_scales(values: np.ndarray, label: str) -> None:
    smallest, largest = np.nanmin(values), np.nanmax(values)
    one_sided = np.count_nonzero(values < 0) < 0.02 * np.count_nonzero(values >= 0)
    if max(largest, -smallest) > LARGEST_LOG or (one_sided and len(values) >= _ENOUGH_TO_JUDGE):
        raise ValueError(
            f"The values of {label} run from {smallest:,.4g} to {largest:,.4g}, but log ratios lie around 0. "
            "Take log2 of plain ratios, or use `tl.de` for intensities and counts. If these are log ratios, "
            "pass their `log_base`."
        )
