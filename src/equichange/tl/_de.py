"""Differential expression, study by study."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import check_anndata, check_between, check_choice
from .._labels import as_list
from .._messages import logger
from .._store.slots import check_key
from .._store.studies import Study, write_studies
from ._contrasts import Contrast, check_group_sizes, find_contrasts
from ._design import build_design
from ._fitting import fit_each, fit_study, refuse_taken_names
from ._scale import holds_counts, read_finite, refuse_cells


def de(
    adata: AnnData,
    condition: str,
    *,
    case: object,
    control: object,
    study: str | None = None,
    name: str | None = None,
    groupby: str | None = None,
    block: str | None = None,
    donor: str | None = None,
    covariates: Sequence[str] | str = (),
    method: Literal["auto", "limma", "limma-trend", "voom"] = "auto",
    normalize: Literal["auto", "tmm"] = "auto",
    log_base: float | None = None,
    layer: str | None = None,
    mask_obs: np.ndarray | pd.Series | str | None = None,
    key_added: str = "de",
    copy: bool = False,
) -> AnnData | None:
    """Test every gene for a change from control to case, in each study, with moderated t statistics.

    A later call adds studies, so each can have its own labels and design. It replaces a study of the same name.

    Parameters
    ----------
    adata
        Samples × genes, as counts or log values. NaN marks a missing value.
    condition
        The column of `obs` that holds the labels `case` and `control`.
    case
        The label of the cases. A list makes one study per label, each with the same control.
    control
        The label of the controls.
    study
        The column of `obs` with one study per level. Default: the one that `pp.combine` made, if any.
    name
        The name of a single study. Default: its level of `study`, or else `case`.
    groupby
        A column of `obs`, such as the cell type. Everything is repeated within each level, FDR included.
        A level with too few samples is skipped, and the log says why.
    block
        The column of `obs` that pairs samples, such as the subject. It enters the model as a fixed effect.
    donor
        The column of `obs` that names the individual, without entering the model. Studies that share
        individuals are not independent. Default: `block`.
    covariates
        Columns of `obs` to adjust for. Numeric columns are slopes; all others are factors.
    method
        `"auto"` takes voom for counts and limma for log values, per study, and refuses single cells, scaled
        genes and large fractional values. A named method is trusted.
    normalize
        For counts. `"tmm"` is edgeR's TMM. `"auto"` also removes the shift that TMM leaves when most changes
        go one way.
    log_base
        The base of log values. Default: what `sc.pp.log1p` recorded, or else 2.
    layer
        The layer to use instead of `X`.
    mask_obs
        The samples to use, as a boolean array or the name of a boolean column of `obs`.
    key_added
        Where to store the studies.
    copy
        Whether to return a copy instead of writing to `adata`.

    Returns
    -------
    `None`, or the copy. Read the results with :func:`equichange.get.de`. They are stored in:

    `.varm[f"{key_added}_{i}"]`
        A table per study, with `log_fc` (log2, case minus control), `se`, `stat`, `df`, `pval`, `padj`,
        `mean_expr`, `prior_variance` and `checksum`.
    `.uns[key_added]`
        `studies`, which lists those tables; `details`, with each study's samples and design; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.get.de(adata)["study"].unique().tolist()
    ['asymptomatic', 'symptomatic']
    """
    check_anndata(adata)
    check_key(adata, key_added, "de")
    check_choice("method", method, ("auto", "limma", "limma-trend", "voom"))
    check_choice("normalize", normalize, ("auto", "tmm"))
    if log_base is not None:
        check_between("log_base", log_base, 1, np.inf)
    contrasts = find_contrasts(
        adata, condition, case=case, control=control, study=study, name=name, groupby=groupby, mask_obs=mask_obs
    )
    if name is None:
        refuse_taken_names(adata, key_added, contrasts)

    def fit(contrast: Contrast) -> Study:
        check_group_sizes(contrast)
        if method == "auto":
            refuse_cells(adata, contrast.samples, layer, contrast.label)
        design = build_design(adata, contrast, block, as_list(covariates))
        values = read_finite(adata, contrast.samples, layer, contrast.label)
        chosen: str = method
        if method == "auto":
            counts = holds_counts(adata, contrast.samples, layer, values, contrast.label)
            chosen = "voom" if counts else "limma"
            logger.info(
                "Using %s for %s, which holds %s.", chosen, contrast.label, "counts" if counts else "log values"
            )
        return fit_study(
            adata,
            contrast,
            design,
            values,
            method=chosen,
            layer=layer,
            log_base=log_base,
            donor=donor or block,
            recentre=normalize == "auto",
        )

    studies = fit_each(contrasts, fit)
    adata = adata.copy() if copy else adata
    write_studies(adata, key_added, studies)
    return adata if copy else None
