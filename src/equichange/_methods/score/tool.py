"""Take a signature back to samples or cells."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_unique_genes
from ..._checks.labels import as_label
from ..._checks.messages import listing, logger
from ..._genes.matching import named_as_in
from ..._public import public
from ..._runner.run import run
from ..._scale.values import scoring_scale
from ..._store.dataset import Dataset, Samples, chosen_layer
from . import SCORE
from .stats import score_rows

_MAX_SIGNATURES = 1000
# A copy of the scores in `obsm`, which follows a subset of the samples and tells our columns from the user's.
_WRITTEN = "equichange_scores"


@public
def score(
    adata: AnnData,
    signature: pd.DataFrame | pd.Series | Mapping[str, float],
    *,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    key_added: str = "score",
    copy: bool = False,
) -> AnnData | None:
    """Score each sample or cell by a signature, with its signs: high where it looks like the cases.

    The score is the weighted mean of the standardised genes, less what all other genes do. Counts are normalised and
    logged first, and each input of `pp.combine` is standardised by itself. Sparse data stays sparse.

    The samples that a signature was made from always separate by it. :func:`equichange.tl.holdout` is the fair test.

    Parameters
    ----------
    adata
        Samples or cells × genes, as counts or log values. It need not be the object that the signature came from.
    signature
        A table with the columns `source`, `target` and `weight`, as :func:`equichange.get.signature` returns it; or
        a weight for each gene. Genes that `adata` lacks are left out. Symbols, Ensembl and Entrez IDs of human, mouse
        and rat are matched with each other.
    key_added
        The column of `obs` to write. It may hold an earlier score, but nothing else.

    Returns
    -------
    `None`, or the copy. The scores are in:

    `.obs[key_added]`
        Or, if the table has several sources, in a column `f"{key_added}_{source}"` for each. It is NaN for an input
        that measured none of the genes.
    `.obsm["equichange_scores"]`
        A copy, by which a later call knows that it may replace the column.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, block="subject", mask_obs=adata.obs["sex"] == "female")
    >>> ec.tl.score(adata, ec.get.signature(adata, n_genes=50))
    >>> men = adata.obs.query("sex == 'male' and hours == 69")
    >>> men.groupby("outcome", observed=True)["score"].mean().idxmax()
    'symptomatic'
    """

    def compute() -> pd.DataFrame:
        dataset = Dataset(adata)
        if (n_samples := len(dataset.obs)) < 2:
            raise ValueError(f"A score compares samples, but there are {n_samples}. Pass an AnnData with more.")
        check_unique_genes(adata)
        weights = _gene_weights(dataset.genes, signature)
        columns = _column_names(adata, key_added, weights.columns)
        scores = np.empty((n_samples, len(columns)))
        for code in np.unique(dataset.input_codes):
            rows, genes = np.flatnonzero(dataset.input_codes == code), np.flatnonzero(dataset.measured[:, code])
            scores[rows] = _score_input(
                Samples(dataset, rows, chosen_layer(layer, use_raw)), genes, weights.to_numpy()[genes]
            )
        return pd.DataFrame(scores, dataset.sample_names, columns)

    def store(target: AnnData, scores: pd.DataFrame) -> None:
        target.obs = pd.concat([target.obs.drop(columns=scores.columns, errors="ignore"), scores], axis=1)
        earlier = target.obsm.get(_WRITTEN, target.obs[[]]).drop(columns=scores.columns, errors="ignore")
        target.obsm[_WRITTEN] = pd.concat([earlier, scores.astype(np.float32).set_axis(target.obs_names)], axis=1)

    return run(adata, SCORE, compute, store, key_added=key_added, copy=copy)


def _score_input(samples: Samples, genes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    are_amounts, convert = scoring_scale(samples)
    return score_rows(lambda: map(convert, samples.blocks(genes)), weights, are_amounts=are_amounts)


def _column_names(adata: AnnData, key: str, sources: pd.Index) -> list[str]:
    """Name the columns. One with a slash could not be saved."""
    columns = [key] if len(sources) == 1 else [key + "_" + re.sub(r"[/\\]", "_", source) for source in sources]
    if len(set(columns)) < len(columns):
        raise ValueError("Two sources differ only by a slash, which a column's name cannot hold. Rename one.")
    if taken := [name for name in columns if name in adata.obs and not _is_earlier_score(adata, name)]:
        raise ValueError(
            f"`adata.obs[{taken[0]!r}]` already holds something else. Choose another `key_added`, or delete the column."
        )
    return columns


def _is_earlier_score(adata: AnnData, name: str) -> bool:
    if name not in adata.obsm.get(_WRITTEN, ()) or adata.obs[name].dtype.kind != "f":
        return False
    now = adata.obs[name].to_numpy(np.float32, na_value=np.nan)
    return np.array_equal(now, adata.obsm[_WRITTEN][name].to_numpy(), equal_nan=True)


def _gene_weights(known: pd.Index, signature: pd.DataFrame | pd.Series | Mapping[str, float]) -> pd.DataFrame:
    """Return genes × sources, with 0 for the genes that a source does not name."""
    if isinstance(signature, pd.Series | Mapping):
        signature = pd.DataFrame(list(signature.items()), columns=["target", "weight"])
    if not isinstance(signature, pd.DataFrame) or not {"target", "weight"} <= set(signature):
        raise TypeError(
            "`signature` must be a table with the columns `target` and `weight`, as from `get.signature`, or a weight "
            "for each gene, such as `{'ISG15': 1, 'IL8': -1}`."
        )
    if signature.empty:
        raise ValueError("The signature has no genes. A larger `alpha` in `get.signature` may give some.")
    genes = signature["target"].map(as_label)
    weights = pd.to_numeric(signature["weight"], errors="coerce").astype(float)
    sources, names = pd.factorize(np.array([as_label(name) for name in signature.get("source", [""] * len(genes))]))
    if len(names) > _MAX_SIGNATURES:
        raise ValueError(f"The table has {len(names):,} sources, and at most {_MAX_SIGNATURES:,} fit `obs`. Pick some.")
    if (unusable := ~np.isfinite(weights)).any():
        raise ValueError(f"The weights of {listing(genes[unusable], 4)} are not numbers. Remove those rows.")
    if (repeated := pd.MultiIndex.from_arrays([sources, genes]).duplicated()).any():
        raise ValueError(f"The signature names {listing(genes[repeated], 4)} twice. Keep one weight for each gene.")
    positions = known.get_indexer(named_as_in(known, genes, "the signature"))
    found = positions >= 0
    if found.mean() < 0.05:
        raise ValueError(
            f"Only {found.sum()} of the signature's {len(genes):,} genes are in `adata`. It names them like "
            f"{listing(genes[~found], 3)}, and `adata` like {listing(known[:3])}. Use the same kind of name."
        )
    if not found.all():
        logger.info("Scoring without %d of the signature's %d genes, which `adata` lacks.", (~found).sum(), len(genes))
    matrix = np.zeros((len(known), len(names)))
    matrix[positions[found], sources[found]] = weights[found]
    if not matrix.any():
        raise ValueError(
            "The signature's genes in `adata` all have the weight 0. Give those that go up a positive weight, and "
            "those that go down a negative one."
        )
    if (empty := ~matrix.any(axis=0)).any():
        logger.warning("The score of %s is NaN: no gene in `adata` has a weight other than 0.", listing(names[empty]))
    return pd.DataFrame(matrix, columns=names)
