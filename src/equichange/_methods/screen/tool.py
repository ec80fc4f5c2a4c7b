"""A study per perturbation, from the cells of a pooled screen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_count
from ..._checks.errors import InputError
from ..._checks.labels import as_label, as_list
from ..._checks.messages import logger, one_warning
from ..._numerics.cell_sums import NotCountsError
from ..._public import public
from ..._runner.run import run
from ..._store.dataset import Dataset, chosen_layer
from ..._store.inputs import STUDY_COLUMN
from ..._store.records import Study
from ..._store.slots import in_memory
from ..._store.studies import write_screen
from . import SCREEN
from .assignment import assign
from .confounding import check_slopes, refuse_cohort
from .design import cell_design, lay_out
from .source import Counts
from .stats.analysis import Analysis, analyse
from .stats.controls import MIN_COUNT
from .studies import own_genes, studies_of

# The results take 52 bytes per perturbation and gene, and the sums 8 per guide and gene.
MAX_TESTS = 3 * 10**8
# Counts that add up to so many times the recorded totals did not give those totals.
_STALE_TOTALS = 1.5


@public
def screen(
    cells: AnnData,
    perturbation: str,
    *,
    control: object = None,
    guide: str | None = None,
    targets: Sequence[str] | Mapping[str, str] | pd.Series | pd.DataFrame | str | None = None,
    block: str | None = None,
    donor: str | None = None,
    covariates: Sequence[str] | str = (),
    study: str | None = None,
    groupby: str | None = None,
    min_cells: int = 10,
    min_umis: int = 5,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    key_added: str = "de",
    copy: bool = False,
) -> AnnData | None:
    """Test every gene in every perturbation of a pooled screen, such as Perturb-seq, against the control cells.

    Guides reach cells at random, so the cells are the replicates. Each perturbation becomes a study, which every
    cross-study method can read. A later call replaces the screen under the same key.

    Parameters
    ----------
    cells
        Cells × genes, as raw counts: dense or sparse, in memory, backed, or a Dask array. A cell's depth is
        `obs["total_counts"]`, or else the sum of its counts.
    perturbation
        The column of `obs` with each cell's target. Cells without one are left out. Or, with several guides per cell,
        the key of a cells × guides matrix in `obsm`: each target is then compared with all the cells that lack it.
    control
        The label of the control cells, such as `"non-targeting"`, or several to pool. A matrix needs none; there it
        names the target whose guides only check the calibration.
    guide
        The column of `obs` with each cell's guide. Guides are then compared with the others of their target, and an
        odd one is left out if at least two others agree. See :func:`equichange.get.guides`.
    targets
        For a matrix, the target of each guide: a list in the order of the columns, a mapping, a table with the columns
        `guide` and `target`, or the key of one of those in `uns`. Default: each column of a DataFrame is a target.
        Guides are matched by name. A matrix without column names takes them from a list or table of its guides in
        `uns`, and otherwise needs the plain list.
    block
        The column of `obs` with the lane or batch. Cells are compared within each.
    donor
        The column of `obs` with the donor. Cells are compared within each, so every donor needs control cells.
    covariates
        Columns of `obs` to adjust for, beside the depth. Numeric columns are slopes; all others are further blocks.
    study
        The column of `obs` with the cell line. The lines are then the studies, and the perturbations their groups.
        Default: the one that `pp.combine` made, if any.
    groupby
        Instead of `study`, a column such as the cell type. The perturbations are the studies within each level.
    min_cells
        A perturbation, a guide and the control each need so many cells.
    min_umis
        In a matrix of counts, a cell has a guide from so many UMIs. A boolean matrix is taken as it is.
    key_added
        Where to store the studies.

    Returns
    -------
    `None`, or the copy. Read the results with :func:`equichange.get.de`, :func:`equichange.get.studies` and
    :func:`equichange.get.guides`. They are stored in:

    `.varm[f"{key_added}_{statistic}"]`
        Genes × studies, for `log_fc` (log2), `se`, `stat` (a z score), `df` (infinite), `pval`, `padj`, `mean_expr`
        (log2 counts per million in the controls) and `noise`. A gene with under 10 counts in the perturbation's and the
        control cells together is not tested.
    `.varm[f"{key_added}_controls_{i}"]`
        Residuals of the control cells, which show the co-expression of the noise.
    `.uns[key_added]`
        The catalogue `studies`, the `screens` with their `guides`, `calibration` and `sources` of noise, and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> cells = ec.datasets.simulate_screen(n_perturbations=6, n_genes=100)
    >>> ec.tl.screen(cells, "target", control="non-targeting", guide="guide", block="lane")
    >>> ec.get.studies(cells).query("own_log_fc < -1")["study"].tolist()
    ['gene0', 'gene1', 'gene2']
    """
    check_count("min_cells", min_cells, 2)
    check_between("min_umis", min_umis, 0, np.inf)
    source = chosen_layer(layer, use_raw)
    if study is not None and groupby is not None:
        raise InputError(
            "{@study} and {@groupby} cannot be combined, as the perturbations take the place of the other. Join both "
            "columns into one, or run one cell line at a time."
        )

    def compute() -> tuple[list[Study], dict[str, np.ndarray]]:
        if not cells.n_obs or not cells.n_vars:
            raise InputError("Nothing to test: {n} cells and {m} genes.", n=cells.n_obs, m=cells.n_vars)
        dataset = Dataset(cells)
        obs, inputs, counts = dataset.obs, dataset.input_codes, Counts(dataset, source)
        lines = STUDY_COLUMN if study is None and groupby is None and inputs.any() else study
        group = ("study", lines) if lines is not None else None if groupby is None else ("groupby", groupby)
        assignment = assign(cells, obs, perturbation, control, guide, targets, min_umis)
        design = cell_design(obs, inputs, group, {"block": block, "donor": donor}, as_list(covariates))
        refuse_cohort(obs, perturbation, assignment, design)
        genes = own_genes(in_memory(cells.var), assignment.targets)
        try:
            used = design.complete & (assignment.among_controls | (assignment.members.sum(axis=0) > 0))
            parts = lay_out(assignment, design, counts.depth(obs, used), min_cells)
            check_slopes(design, parts, assignment.targets)
            _check_size(sum(len(part.rows) for part in parts), counts.shape[1])
            layouts = [part.layout for part in parts]
            analyses, statistics = analyse(counts.read, counts.shape, layouts, counts.genes, genes, min_cells)
        except NotCountsError as error:
            raise dataset.not_counts(source, str(error)) from None
        _check_totals(analyses)
        if len(statistics["pval"]) and all(np.isnan(row).all() for row in statistics["pval"]):
            raise InputError("No gene has {n} counts. Check {@layer} and {@use_raw}.", n=MIN_COUNT)
        arguments: dict[str, Any] = {
            "perturbation": perturbation,
            "control": None if control is None else ", ".join(map(as_label, as_list(control))),
            **{"guide": guide, "block": block, "donor": donor, "covariates": as_list(covariates)},
            **{"study": lines, "groupby": groupby, "min_cells": min_cells, "layer": layer, "use_raw": use_raw},
            **({"min_umis": min_umis} if assignment.among_controls else {}),
        }
        studies = studies_of(assignment, parts, analyses, statistics, genes, arguments)
        return studies, {name: matrix.T for name, matrix in statistics.items()}

    def store(target: AnnData, outcome: tuple[list[Study], dict[str, np.ndarray]]) -> None:
        write_screen(target, key_added, *outcome)
        if not isinstance(target.obs, pd.DataFrame):
            # After `read_lazy`, later methods need the labels in memory. The counts stay where they are.
            target.obs, target.var = in_memory(target.obs), in_memory(target.var)

    with one_warning():
        return run(cells, SCREEN, compute, store, key_added=key_added, copy=copy, lazy=True)


def _check_size(n_rows: int, n_genes: int) -> None:
    if n_rows * n_genes > MAX_TESTS:
        raise InputError(
            "{n_rows:,} guides or perturbations × {n_genes:,} genes is more than {limit:,}. Keep the expressed genes, "
            "as with `sc.pp.filter_genes`, or test some of the perturbations at a time, with all control cells.",
            n_rows=n_rows,
            n_genes=n_genes,
            limit=MAX_TESTS,
        )


def _check_totals(analyses: Sequence[Analysis]) -> None:
    if any(np.nansum(its.controls.counts) > _STALE_TOTALS * its.controls.depth for its in analyses):
        logger.warning(
            "The cells have far more counts than the totals in `obs` say, as if those were taken after normalising. "
            "Compute them from the counts with `sc.pp.calculate_qc_metrics`, or delete the column."
        )
