"""Sum the cells of each sample."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_anndata, check_count
from .._checks.errors import InputError
from .._checks.labels import as_label, as_list, obs_column
from .._checks.messages import listing, logger
from .._numerics.cell_sums import NotCountsError
from .._public import public
from .._store import inputs
from .._store.dataset import RAW, Dataset, chosen_layer
from .._store.inputs import STUDY_COLUMN, TOTALS_COLUMN
from .._store.slots import in_memory
from .._store.studies import has_studies, read_studies, write_studies
from ._chunks import sum_cells

MAX_VALUES = 10**9
_GLANCE = 256


@public
def pseudobulk(
    adata: AnnData,
    by: str | Sequence[str],
    *,
    layer: str | None = None,
    use_raw: bool = False,
    min_cells: int = 10,
    n_jobs: int | None = None,
) -> AnnData:
    """Sum the counts of each sample's cells, so that donors become the replicates.

    The counts may be dense or sparse, in memory, backed by h5ad or zarr, or a Dask array. They are read chunk
    by chunk, and a Dask array runs on the active cluster if there is one.

    Parameters
    ----------
    adata
        Cells × genes. It is not changed.
    by
        The `obs` columns that define a sample, such as `["donor", "condition", "cell_type"]`. Cells of
        different inputs of `pp.combine`, or with different `obs["study"]`, are never summed together. Cells
        with a missing label are left out.
    layer
        The layer with the raw counts, if they are not in `X`.
    use_raw
        Whether they are in `.raw`, as in the files of CELLxGENE. The result then has the genes of `.raw`.
    min_cells
        Samples with fewer cells are left out.

    Returns
    -------
    A new AnnData of samples × genes, sorted by study and `by`.

    `X`
        The exact sums, dense and float64. NaN where a sample's input did not measure the gene.
    `obs`
        `n_cells`, and every column that is constant within each sample. If genes were dropped, `total_counts` has
        the sums over all genes, from the cells' recorded totals or from counts in `.raw`.
    `raw`
        The sums of `.raw`, if that has counts of more genes.
    `var`, `uns["<column>_colors"]`
        As in `adata`.
    `uns["pseudobulk"]`
        `by`, from which `tl.de` tells whether studies share individuals.
    `uns["combine"]`, `varm["measured"]`
        What `pp.combine` recorded, if it made `adata`. Its imported tables are kept too.

    Examples
    --------
    >>> import equichange as ec
    >>> cells = ec.datasets.simulate_cohorts(n_donors=3, n_genes=100)
    >>> samples = ec.pp.pseudobulk(cells, ["donor", "cell_type"])
    >>> samples.shape
    (36, 100)
    >>> list(samples.obs)
    ['study', 'donor', 'condition', 'cell_type', 'n_cells']
    """
    check_anndata(adata, lazy=True)
    check_count("min_cells", min_cells, 0)
    obs, by = in_memory(adata.obs), list(dict.fromkeys(as_list(by)))
    if not by or "n_cells" in by:
        raise InputError("{@by} must name the columns of {@obs} that define a sample, and not 'n_cells'.")
    if not adata.n_obs or not adata.n_vars:
        raise ValueError(f"Nothing to sum: {adata.n_obs} cells and {adata.n_vars} genes.")
    dataset, layer = Dataset(adata), chosen_layer(layer, use_raw)
    var = in_memory(adata.raw.var if layer == RAW and adata.raw is not None else adata.var)
    if dataset.is_combined and not var.index.equals(adata.var_names):
        raise InputError(
            "`.raw` has other genes than `var`, and it is no longer known which inputs of `pp.combine` measured them. "
            "Sum each input's cells first, and combine the sums."
        )
    input_codes = dataset.input_codes
    samples, first_cells, n_cells = _assign_samples(obs, by, input_codes, min_cells)
    if len(n_cells) * len(var) > MAX_VALUES:
        raise InputError(
            "{n_samples:,} samples × {n_vars:,} genes is more than {limit:,} sums. Check {@by}, raise "
            "{@min_cells}, or sum one cell type at a time.",
            n_samples=len(n_cells),
            n_vars=len(var),
            limit=MAX_VALUES,
        )

    try:
        sums = _sum(adata, layer, samples, len(n_cells))
    except NotCountsError as error:
        raise dataset.not_counts(layer, str(error)) from None
    for code, measured in enumerate(dataset.measured.T if dataset.is_combined else ()):
        sums[np.ix_(input_codes[first_cells] == code, ~measured)] = np.nan

    table = _sample_table(obs, by, samples, first_cells).assign(n_cells=n_cells)
    raw = None if layer == RAW else _raw_sums(adata, samples, len(n_cells))
    if (totals := _whole_totals(raw, obs, samples, table)).sum() > 1.001 * np.nansum(sums):
        table[TOTALS_COLUMN] = totals
    result = AnnData(sums, obs=table, var=var.copy())
    result.raw = raw
    inputs.mark_pseudobulk(result, by, obs)
    inputs.carry_inputs(adata, result)
    inputs.carry_colors({column: inputs.label_colors(adata, column) for column in table}, result)
    if (
        dataset.is_combined
        and has_studies(adata, "de")
        and (tables := [study for study in read_studies(adata, "de") if study.kind == "table"])
    ):
        write_studies(result, "de", tables)
    return result


def _codes(column: pd.Series, *, sort: bool = False) -> np.ndarray:
    """Return a code per value, with −1 for a missing one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes
    return pd.factorize(column, sort=sort)[0]


def _assign_samples(
    obs: pd.DataFrame, by: list[str], input_codes: np.ndarray, min_cells: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's sample or −1, and each sample's first cell and number of cells."""
    labels = [_codes(obs_column(obs, column, "by"), sort=True) for column in by]
    studies = [_codes(obs[STUDY_COLUMN], sort=True)] if STUDY_COLUMN in obs else []
    labelled = np.logical_and.reduce([codes >= 0 for codes in labels])
    if not labelled.any():
        raise InputError("No cell has a label in all of {by}. Fill them in, or change {@by}.", by=listing(by))

    key = np.zeros(len(obs), np.int64)
    for codes in (input_codes, *studies, *labels):
        key = key * (int(codes.max()) + 2) + codes + 1
        if key.max() > len(obs):  # renumber, so that many columns cannot overflow
            key = pd.factorize(key, sort=True)[0]
    sizes = np.bincount(key[labelled], minlength=key.max() + 1)
    first_cells = np.empty(len(sizes), np.intp)
    first_cells[key[::-1]] = np.arange(len(obs))[::-1]
    kept = sizes >= max(min_cells, 1)
    if not kept.any():
        raise InputError(
            "No sample has {min_cells} cells: by {by}, the largest has {largest}. {@by} should name columns such as "
            "donor and cell type. If it does, lower {@min_cells}.",
            min_cells=min_cells,
            by=listing(by),
            largest=sizes.max(),
        )

    if not labelled.all():
        logger.warning("%d cells without a label in %s are left out.", (~labelled).sum(), listing(by))
    if (small := (sizes > 0) & ~kept).any():
        logger.warning(
            "%d of %d samples have fewer than %d cells and are left out: %s.",
            small.sum(),
            (sizes > 0).sum(),
            min_cells,
            listing(_names(obs[by].iloc[first_cells[small][:6]]), 5),
        )
    return np.where(kept, np.cumsum(kept) - 1, -1)[key], first_cells[kept], sizes[kept]


def _sum(adata: AnnData, layer: str | None, samples: np.ndarray, n_samples: int) -> np.ndarray:
    genes = slice(None)
    if adata.is_view and layer in (None, RAW):
        # `X` of a view copies its cells, even from a file. Its parent can be read in place.
        parent = adata._adata_ref
        cells = np.arange(parent.n_obs)[adata._oidx]
        if parent.isbacked and len(np.unique(cells)) == len(cells):
            in_parent = np.full(parent.n_obs, -1)
            in_parent[cells] = samples
            adata, samples, genes = parent, in_parent, genes if layer == RAW else adata._vidx
    sums = sum_cells(Dataset(adata).matrix(layer), samples, n_samples)[:, genes]
    if np.fmax.reduce(sums, axis=None) == np.inf:
        raise NotCountsError("infinite")
    return sums


def _raw_sums(adata: AnnData, samples: np.ndarray, n_samples: int) -> AnnData | None:
    """Sum `.raw` if it has the counts of genes that were dropped, which can normalise the others."""
    if adata.raw is not None and adata.n_vars < adata.raw.n_vars <= MAX_VALUES / n_samples:
        with suppress(NotCountsError):
            return AnnData(sum_cells(adata.raw.X, samples, n_samples), var=in_memory(adata.raw.var).copy())
    return None


def _whole_totals(raw: AnnData | None, obs: pd.DataFrame, samples: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """Return each sample's counts from before any genes were dropped, or NaN."""
    used = samples >= 0
    # A column that is constant within samples has their totals already.
    if not np.isnan(totals := inputs.recorded_totals(table)).any() and (table["n_cells"] > 1).any():
        return totals
    if not np.isnan(of_cells := inputs.recorded_totals(obs)[used]).any():
        return np.bincount(samples[used], of_cells)
    return np.full(len(table), np.nan) if raw is None else raw.X.sum(axis=1)


def _sample_table(obs: pd.DataFrame, by: list[str], samples: np.ndarray, first_cells: np.ndarray) -> pd.DataFrame:
    cells = np.flatnonzero(samples >= 0)
    firsts = first_cells[samples[cells]]
    glance = slice(None, None, len(cells) // _GLANCE + 1)

    def is_constant(column: pd.Series) -> bool:
        # Most columns describe the cell, and a few cells show it.
        try:
            some = _codes(column.iloc[np.concatenate([cells[glance], firsts[glance]])]).reshape(2, -1)
            if not np.array_equal(*some):
                return False
            codes = _codes(column)
        except TypeError:  # lists and other values that cannot be compared
            return False
        return np.array_equal(codes[cells], codes[firsts])

    kept = [name for name in obs if name in by or (name != "n_cells" and is_constant(obs[name]))]
    table = obs.iloc[first_cells][kept].copy()
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.remove_unused_categories()

    names = _names(table[by])
    if not names.is_unique and STUDY_COLUMN in table and STUDY_COLUMN not in by:
        names = _names(table[[STUDY_COLUMN, *by]])
    if not names.is_unique:
        names = pd.Index([f"{name}-{number}" for number, name in enumerate(names)])
    return table.set_axis(names)


def _names(labels: pd.DataFrame) -> pd.Index:
    return pd.Index(["_".join(map(as_label, row)) for row in labels.to_numpy(dtype=object)])
