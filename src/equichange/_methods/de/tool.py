"""Differential expression, study by study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_choice
from ..._fit.arithmetic import contrast_texts
from ..._fit.contrasts import contrast_model
from ..._fit.design import design_fit
from ..._fit.fitting import fit_each, fit_values
from ..._fit.formulas import Formula
from ..._fit.options import SCALES, FitOptions
from ..._fit.plans import Request, plan_fits
from ..._fit.tables import contrast_studies
from ..._public import public
from ..._runner.run import run
from ..._store.dataset import Dataset, chosen_layer
from ..._store.records import Study
from . import DE
from .storing import add_studies


@public
def de(
    adata: AnnData,
    condition: str | None = None,
    *,
    case: object = None,
    control: object = None,
    study: str | None = None,
    name: str | None = None,
    groupby: str | None = None,
    formula: str | None = None,
    contrast: Mapping[str, str | Mapping[str, float]] | Sequence[str] | str | None = None,
    block: str | None = None,
    donor: str | None = None,
    covariates: Sequence[str] | str = (),
    hidden: int | Literal["auto"] = 0,
    scale: Literal["auto", "counts", "linear", "log"] = "auto",
    method: Literal["auto", "limma", "limma-trend", "voom"] = "auto",
    normalize: Literal["auto", "tmm", "total", "none"] = "auto",
    min_count: float = 10,
    log_base: float | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: np.ndarray | pd.Series | str | None = None,
    n_jobs: int | None = None,
    key_added: str = "de",
    copy: bool = False,
) -> AnnData | None:
    """Test every gene for a change from control to case, a slope or any contrast, with moderated t statistics.

    A later call adds studies, so each can have its own labels and design. It replaces a study of the same name.
    Samples that lack a value which the model needs are left out, and named.

    Parameters
    ----------
    adata
        Samples × genes, as counts, TPM and its like, intensities or log values. NaN marks a missing value.
    condition
        The column of `obs` that holds the labels of `case` and `control`, or of `contrast`. Without labels, a numeric
        column gives the slope per unit.
    case
        The label of the cases. A list makes one study per label, each fitted on its own cases and controls.
        Default: every label but the control, from one fit, so that single replicates work.
    control
        The label of the controls, or several to pool. Default: all samples that are not cases.
    study
        The column of `obs` with one study per level, each fitted alone unless it is in the `formula`.
        Default: the one that `pp.combine` made, if any.
    name
        The name of a single study. Default: its level of `study` or its `case`, or `"level: case"` if both vary.
    formula
        One model for all samples, in formulaic's language, such as `"~ genotype * treatment + batch"`. The labels or
        `contrast` pick its contrasts. It may use arithmetic and the usual transforms, but no other Python.
    contrast
        Instead of `case` and `control`: each study's name, with arithmetic on the labels of `condition`, such as
        `{"interaction": "(KO_cold - KO_warm) - (WT_cold - WT_warm)"}` or `"(a + b)/2 - c"`, or with `{label: weight}`.
        All labels are in one fit. A label may hold spaces and signs or be a number; where the text could be read in
        two ways, put it in backticks. Without `condition`, the names are the coefficients of the formula, and a wrong
        one lists the right ones. A text without a name, or a list of them, names its study itself.
    donor
        The column of `obs` that names the individual. Its samples are modelled as correlated, and studies that share
        individuals as dependent. Default: `block`, whose repeats count as correlated only if they clearly are.
    hidden
        The number of hidden factors, such as batches that nobody recorded, to estimate in each fit and allow for, or
        `"auto"` for those that stand out from the noise. :func:`equichange.get.samples` lists them. A real effect that
        runs along such a factor loses power, so use this where the samples show a batch.
    method
        The model. `"auto"` takes voom for counts, limma-trend for linear values and limma for the rest, per fit. It
        down-weights bad samples and allows for groups of unequal variance. A named method is the textbook one. Without
        `scale`, `"voom"` takes the values for counts, and the others for logs unless they are plainly unlogged.
    min_count
        For counts: a gene needs about so many, at the median depth, in as many samples as the smallest group has.
    key_added
        Where to store the studies.

    Returns
    -------
    `None`, or the copy. Read the results with :func:`equichange.get.de`, and what was decided with
    :func:`equichange.get.studies`. They are stored in:

    `.varm[f"{key_added}_{statistic}"]`
        Genes × studies, for `log_fc` (log2, case minus control), `se`, `stat`, `df`, `pval`, `padj`, `mean_expr`,
        `prior_variance`, `checksum`, and where they apply `inflation` (unequal variances) and `only_in` (1 for a gene
        that only the cases have, −1 for the controls).
    `.uns[key_added]`
        The catalogue `studies`, the `fits` with their `samples`, and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.get.de(adata)["study"].unique().tolist()
    ['asymptomatic', 'symptomatic']
    >>> ec.tl.de(adata, "hours", control=0, study="outcome", block="subject", key_added="course")
    >>> ec.get.studies(adata, key="course")["study"].tolist()[:2]
    ['asymptomatic: 69', 'asymptomatic: 93']
    >>> ec.tl.de(adata, "hours", contrast={"late": "(69 + 93)/2 - 0"}, block="subject", key_added="late")
    >>> ec.get.studies(adata, key="late")["study"].tolist()
    ['late']
    """
    check_choice("scale", scale, SCALES)

    def compute() -> list[Study]:
        dataset = Dataset(adata)
        parsed = None if formula is None else Formula(formula, dataset.obs)
        options = FitOptions(
            method,
            scale,
            normalize,
            log_base,
            chosen_layer(layer, use_raw),
            min_count,
            parsed,
            block,
            donor,
            covariates,
            hidden,
        )
        plans = plan_fits(dataset, Request(condition, case, control, study, name, groupby, parsed, contrast), mask_obs)
        make_model = partial(contrast_model, formula=parsed)
        studies = fit_each(
            plans, lambda plan: contrast_studies(fit_values(design_fit(dataset, plan, options, make_model)))
        )
        options.refuse_unused_base(studies)
        arguments = vars(options) | {"formula": formula, "study": study, "groupby": groupby}
        texts = {} if contrast is None else contrast_texts(contrast)
        return [
            replace(fitted, extras={"arguments": arguments | {"contrast": texts.get(fitted.contrast.case)}})
            for fitted in studies
        ]

    store = partial(add_studies, key=key_added, are_named=name is not None)
    return run(adata, DE, compute, store, key_added=key_added, copy=copy)
