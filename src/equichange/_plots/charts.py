"""The charts of the report's page that serve several methods."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._comparison.comparison import source_comparisons
from .._runner.chapter import Part, Stored
from .._runner.charts import Axis, Colors, Guide, Matrix, Scatter
from .._runner.registry import kind_of_studies
from .._runner.words import joined
from .._store.records import Study
from .._store.results import read_result
from .._store.studies import read_studies
from .ordering import cluster_order, without_gaps
from .palette import CALL_COLORS, UP_DOWN_RAMP, color_limit

N_GENES, N_LABELLED = 25, 8
# Studies are stored without a level, so the report takes the usual one.
_ALPHA = 0.05
_MAX_STUDIES = 60


def studies_of(adata: AnnData, *, key: str) -> dict[tuple[str, str | None], Study]:
    """Return the studies or dose series under a key by their name and group."""
    return {(one.name, one.group): one for one in read_studies(adata, key, kind=kind_of_studies(adata, key))}


def fold_change_label(studies: Collection[Study]) -> str:
    """Say what the studies' `log_fc` is, so that shrunken ones and slopes do not pass for plain ones."""
    label = "log2 fold change" + " per unit" * all(study.kind == "slope" for study in studies)
    shrunken = [study.name for study in studies if study.extras.get("shrunken")]
    if len(shrunken) == len(studies):
        return f"Shrunken {label}"
    return f"{label} (shrunken in {joined(dict.fromkeys(shrunken), 3)})" if shrunken else label


def fold_changes(stored: Stored, part: Part) -> Scatter:
    """Put one study's fold changes against the other's, with the lines of equal size and the bounds of the claim."""
    a, b = stored.params["studies"]
    margin, ratio = stored.params.get("margin") or 0, stored.params.get("min_ratio")
    guides = [Guide(1, 0, margin, CALL_COLORS["equivalent"]), Guide(-1, 0, margin, CALL_COLORS["inverse"])]
    guides += [Guide(sign * slope) for sign in (1, -1) for slope in (ratio, 1 / ratio)] if ratio else []
    try:
        sources = list(stored.read(studies_of, stored.params["de_key"]).values())
    except ValueError:  # they were deleted
        sources = []
    labels = {study.name: fold_change_label([study]) for study in sources}
    return Scatter(
        Axis("log_fc_a", f"{a}: {labels.get(a, 'log2 fold change')}"),
        Axis("log_fc_b", f"{b}: {labels.get(b, 'log2 fold change')}"),
        "gene",
        colors=Colors("call", CALL_COLORS, counted=True),
        shown=["call", "padj", "padj_diff"],
        guides=guides,
        square=True,
        n_labelled=N_LABELLED,
    )


def leading_genes(stored: Stored, part: Part) -> Matrix:
    """Show each study's own estimate for the first genes of a result."""
    genes = part.rows["gene"].head(N_GENES).to_numpy()
    comparisons = source_comparisons(stored.adata, read_result(stored.adata, stored.key, stored.params["kind"]))
    studies = next(one for one in comparisons if one.group == part.where.get("group")).studies
    at = stored.adata.var_names.get_indexer(genes)
    log_fc, padj = (np.array([one.table[name][at] for one in studies]).T for name in ("log_fc", "padj"))
    return gene_matrix(genes, [study.name for study in studies], log_fc, padj < _ALPHA, fold_change_label(studies))


def gene_matrix(
    genes: Sequence[str] | np.ndarray, studies: Sequence[str], effects: np.ndarray, called: np.ndarray, quantity: str
) -> Matrix:
    """Cluster the effects of genes × studies, and mark the calls. Of many studies, those with most calls stay."""
    kept = np.sort(np.argsort(-called.sum(axis=0), kind="stable")[:_MAX_STUDIES])
    note = f"The {len(kept)} of {len(studies):,} that call most of these genes" if len(kept) < len(studies) else ""
    filled = without_gaps(effects[:, kept])
    rows, columns = cluster_order(filled)[0], kept[cluster_order(filled.T)[0]]
    cells = pd.MultiIndex.from_product([np.asarray(genes)[rows], np.asarray(studies)[columns]], names=["gene", "study"])
    effects, called = (values[np.ix_(rows, columns)].ravel() for values in (effects, called))
    table, reach = cells.to_frame(index=False).assign(effect=effects, called=called), color_limit(effects, called)
    axes = Axis("gene"), Axis("study", note), Axis("effect", quantity)
    return Matrix(*axes, table, UP_DOWN_RAMP, (-reach, reach), marked="called")


def pair_cells(pairs: pd.DataFrame, names: Sequence[str] | pd.Index) -> pd.DataFrame:
    """Lay out a table of `study_a` and `study_b` as the cells of a square, in the order of the names."""
    mirrored = pairs.rename(columns={"study_a": "study_b", "study_b": "study_a"})
    cells = pd.MultiIndex.from_product([names, names], names=["study_a", "study_b"])
    return pd.concat([pairs, mirrored]).set_index(["study_a", "study_b"]).reindex(cells).reset_index()
