"""Each perturbation against the controls, gene by gene."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ...._numerics.parallel import kernel, map_tiles, tiles
from ...._numerics.vector_math import log_two_sided
from .controls import MIN_COUNT, Controls, Loads
from .counts import estimate_changes, mid_p_scores, null_table, pooled_dispersion

# The statistics of a study. The last three need no more digits, and screens are large.
_DTYPES = dict.fromkeys(("log_fc", "se", "stat", "pval", "padj"), np.float64) | dict.fromkeys(
    ("df", "mean_expr", "noise"), np.float32
)
_LOG_SMALLEST = np.log(1e-300)


def empty_statistics(n_studies: int, n_genes: int) -> dict[str, np.ndarray]:
    """Make room for studies × genes."""
    return {name: np.empty((n_studies, n_genes), dtype) for name, dtype in _DTYPES.items()}


def compare_perturbations(
    sums: np.ndarray,
    loads: Loads,
    guides: sparse.csr_array,
    controls: Controls,
    out: dict[str, np.ndarray],
    *,
    among_controls: bool,
    given: Mapping[int, tuple[int, Mapping[str, float]]],
) -> None:
    """Fill `out` with a row per perturbation. `guides` marks which rows of `sums` and `loads` make up each.

    Perturbations that are `among_controls` are compared with all the other cells. Some have a gene whose
    statistics are `given`.
    """
    table, loads = null_table(), Loads(guides @ loads.design, guides @ loads.squares)
    enough = MIN_COUNT - controls.counts
    if among_controls:
        enough = np.where(enough <= 0, 0, np.inf)
    mean_expr = np.log2(controls.rate * 1e6).astype(np.float32)

    def work(rows: slice) -> None:
        totals = np.zeros((rows.stop - rows.start, 2, sums.shape[1]))
        _add_guides(totals, sums, guides.indices, guides.indptr[rows.start : rows.stop + 1])
        if among_controls:
            predictions = controls.predict_from_others(loads[rows], totals[:, 0])
        else:
            predictions = controls.predict(loads[rows])
        for at, (observed, squares) in enumerate(totals):
            expected, exposure, spread, spread_expected, pairs = (part[at] for part in vars(predictions).values())
            study = {name: matrix[rows.start + at] for name, matrix in out.items()}
            dispersion, terms = controls.dispersion, (observed, expected, exposure, spread + spread_expected)
            if not among_controls:
                dispersion = pooled_dispersion(
                    observed,
                    squares,
                    expected,
                    exposure,
                    spread,
                    spread_expected,
                    pairs,
                    dispersion,
                    controls.explained,
                )
            log_fc, se, noise = study["log_fc"], study["se"], study["noise"]
            estimate_changes(*terms, controls.dispersion, mid_p_scores(*terms, dispersion), table, log_fc, se, noise)
            tested = (observed >= enough) & (expected >= 0)
            if rows.start + at in given:
                gene, values = given[rows.start + at]
                log_fc[gene], se[gene], noise[gene] = values["log_fc"], values["se"], values["noise"]
                tested[gene] = not np.isnan(values["se"])
            _complete(tested, mean_expr, *(study[name] for name in _DTYPES if name != "padj"))
            np.exp(study["pval"], out=study["pval"])
            _adjust(study["pval"], np.sort(_with_positions(study["pval"]))[: np.count_nonzero(tested)], study["padj"])

    for _ in map_tiles(work, tiles(guides.shape[0], sums.shape[1], min_rows=4), label="Testing"):
        pass


@kernel
def _add_guides(totals: np.ndarray, sums: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> None:
    for study in range(len(totals)):
        for row in rows[starts[study] : starts[study + 1]]:
            for gene in range(sums.shape[1]):
                totals[study, 0, gene] += sums[row, gene, 0]
                totals[study, 1, gene] += sums[row, gene, 1]


@kernel
def _complete(
    tested: np.ndarray,
    expression: np.ndarray,
    log_fc: np.ndarray,
    se: np.ndarray,
    stat: np.ndarray,
    log_pval: np.ndarray,
    df: np.ndarray,
    mean_expr: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Fill in what follows from the changes and their errors, and blank the genes that are not `tested`."""
    for gene in range(len(tested)):
        stat[gene] = log_fc[gene] / se[gene]
        log_pval[gene] = max(log_two_sided(abs(stat[gene])), _LOG_SMALLEST)
    df[:] = np.inf
    for gene in range(len(tested)):
        mean_expr[gene] = expression[gene]
        if not tested[gene]:
            log_fc[gene] = se[gene] = stat[gene] = log_pval[gene] = df[gene] = mean_expr[gene] = noise[gene] = np.nan


@kernel
def _with_positions(pvalues: np.ndarray) -> np.ndarray:
    """Put each gene's position in the last bits of its p-value. Sorting those is far quicker than `argsort`."""
    mask, keys = _position_mask(len(pvalues)), pvalues.view(np.uint64).copy()
    for gene in range(len(keys)):
        keys[gene] = keys[gene] & ~mask | np.uint64(gene)
    return keys


@kernel
def _adjust(pvalues: np.ndarray, keys: np.ndarray, padj: np.ndarray) -> None:
    """Fill in Benjamini and Hochberg's adjustment, from the sorted `keys` of the tested genes."""
    mask, smallest = _position_mask(len(pvalues)), 1.0
    padj[:] = np.nan
    for rank in range(len(keys), 0, -1):
        pval = pvalues[keys[rank - 1] & mask]
        smallest = min(smallest, pval * len(keys) / rank)
        padj[keys[rank - 1] & mask] = max(smallest, pval)


@kernel
def _position_mask(n_genes: int) -> np.uint64:
    return np.uint64((1 << int(np.log2(n_genes) + 1)) - 1)
