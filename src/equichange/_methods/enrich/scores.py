"""The default test of gene sets: each study gets a score per set, and the claim of the gene-level result is tested."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._comparison.gene_sets import MatchedSets
from ..._comparison.selection import Comparison
from ..._dependence.links import Dependence
from ..._fit.stored import load_model, study_design
from ..._numerics.fdr import adjust_conjunction, benjamini_hochberg, signed_scores
from ..._numerics.model.linear import residual_df
from ..._numerics.signature import signature_test
from ..._numerics.tails import two_sided
from ..._store.gene_tables import directions_of, first_calls
from ..._store.records import Study
from ..replicability.stats import replicate
from .stats import assumed_correlation_scores, pooled_without_strongest

# Only a set with a smaller p-value has genes that carry it, and those have a z score above the second number.
_CARRIED_BELOW, _CARRYING_Z = 0.05, 1.0
# AdaFilter's guard against a lone false call. That for genes would never let one or two sets be called.
_EXTRA_FALSE_CALLS = 0.01


@dataclass(frozen=True)
class _Claim:
    """One value per set."""

    score: np.ndarray
    pval: np.ndarray
    padj: np.ndarray
    signs: np.ndarray
    """Sets × studies, or one column for all: the way that the set is said to go."""
    n_studies: int
    """In so many of them."""


def has_own_correlation(study: Study) -> bool:
    """Whether a study has the replicates that tell how a set's genes vary together."""
    return study.fit is not None and bool(residual_df(study_design(study).design))


def score_sets(
    adata: AnnData,
    comparison: Comparison,
    genes: np.ndarray,
    sets: MatchedSets,
    origin: Mapping[str, Any],
    params: Mapping[str, Any],
) -> dict[str, pd.DataFrame]:
    """Test the sets on some `genes`. `origin` holds the arguments of the result whose claim is made for sets."""
    gene_scores = signed_scores(comparison.column("log_fc"), comparison.column("pval"))[genes]
    scores = np.column_stack(
        [
            _study_scores(adata, study, genes, own, sets.members, params)
            for study, own in zip(comparison.studies, gene_scores.T, strict=True)
        ]
    )
    alone = [_own_claim(own) for own in scores.T]
    claim = (
        alone[0]
        if len(alone) == 1
        else _joint_claim(Dependence(adata, comparison.studies), scores, gene_scores, origin)
    )
    tables = {
        "table": _table(sets, sets.sizes, claim, params["alpha"]),
        "members": _carriers(sets, claim, gene_scores, genes),
    }
    if len(alone) > 1:
        sizes = (sets.members @ np.isfinite(gene_scores)).astype(int)
        parts = [_table(sets, size, own, params["alpha"]) for size, own in zip(sizes.T, alone, strict=True)]
        by_name = {study.name: part for study, part in zip(comparison.studies, parts, strict=True)}
        tables["studies"] = pd.concat(by_name, names=["study"]).reset_index("study")
    return tables


def _study_scores(
    adata: AnnData,
    study: Study,
    genes: np.ndarray,
    gene_scores: np.ndarray,
    members: sparse.csr_array,
    params: Mapping[str, Any],
) -> np.ndarray:
    """Return each set's z score; NaN if the study tested too few of its genes."""
    tested = np.flatnonzero(~np.isnan(gene_scores))
    members = members[:, tested]
    sizes = np.diff(members.indptr)
    usable = (sizes >= params["min_size"]) & (sizes < len(tested))
    if not usable.any():
        return np.full(len(sizes), np.nan)
    if has_own_correlation(study):
        model, weights = load_model(study, genes[tested]), study_design(study).units["weight"].to_numpy()
        test = signature_test(model.values, model.design, members, weights, borrow=True)
        scores = signed_scores(test.effect, test.pval)
    else:
        trusted = not study.extras.get("cells_as_replicates")
        scores = assumed_correlation_scores(gene_scores[tested], members, params["correlation"], calibrated=trusted)
    return np.where(usable, scores, np.nan)


def _own_claim(scores: np.ndarray) -> _Claim:
    pval = two_sided(scores, np.array(np.inf))
    return _Claim(scores, pval, benjamini_hochberg(pval), np.sign(scores)[:, None], 1)


def _joint_claim(
    dependence: Dependence, scores: np.ndarray, gene_scores: np.ndarray, origin: Mapping[str, Any]
) -> _Claim:
    pvalues, allowed = (
        two_sided(scores, np.array(np.inf)),
        dependence.allowed_for(gene_scores, origin.get("independent")),
    )
    if origin["kind"] == "meta":
        pooled = pooled_without_strongest(scores, np.ones((scores.shape[1],) * 2) if allowed is None else allowed)
        own = _own_claim(pooled)
        return _Claim(pooled, own.pval, own.padj, np.sign(np.nansum(scores, axis=1, keepdims=True)), 2)
    # What individuals share can link the noise of a whole set far more than that of single genes.
    if dependence.shares_individuals.any() and not origin.get("independent"):
        allowed = None
    if origin["kind"] == "replicability":
        n_studies = int(origin["min_studies"])
        test = replicate(scores, pvalues, n_studies, correlations=allowed, extra=_EXTRA_FALSE_CALLS)
        signs = np.where(test.up, 1, -1)[:, None]
        weakest = np.maximum(-np.sort(-signs * scores, axis=1)[:, n_studies - 1], 0)
        return _Claim(signs[:, 0] * weakest, test.pval, test.padj, signs, n_studies)
    pval, correlation = pvalues.max(axis=1), None if allowed is None else allowed[0, 1]
    both, padj = ~np.isnan(pval), np.full(len(pval), np.nan)
    if both.any():
        padj[both] = adjust_conjunction(
            pval[both], pvalues[both].min(axis=1), scores[both].T, correlation, _EXTRA_FALSE_CALLS
        )
    return _Claim(np.sign(scores.prod(axis=1)) * np.abs(scores).min(axis=1), pval, padj, np.sign(scores), 2)


def _table(sets: MatchedSets, sizes: np.ndarray, claim: _Claim, alpha: float) -> pd.DataFrame:
    is_pair = claim.signs.shape[1] == 2
    table = set_table(sets.names, sizes, claim.score, claim.pval, claim.padj, alpha, is_pair=is_pair)
    return table.assign(direction=directions_of(claim.signs)).dropna(subset="pval")


def set_table(
    names: np.ndarray,
    sizes: np.ndarray,
    score: np.ndarray,
    pval: np.ndarray,
    padj: np.ndarray,
    alpha: float,
    *,
    is_pair: bool,
) -> pd.DataFrame:
    """Make the columns that all methods have. A pair's score is positive if it is equivalent, any other if it is up."""
    positive, negative = ("equivalent", "inverse") if is_pair else ("up", "down")
    calls = first_calls({positive: (padj < alpha) & (score > 0), negative: (padj < alpha) & (score < 0)})
    return pd.DataFrame({"set": names, "size": sizes, "score": score, "pval": pval, "padj": padj, "call": calls})


def _carriers(sets: MatchedSets, claim: _Claim, gene_scores: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
    """List the members that go their set's way in as many studies as it does, the strongest first."""
    carried = np.flatnonzero(claim.pval < _CARRIED_BELOW)
    entries = sets.members[carried].tocoo()
    owner, member = carried[entries.row], entries.col
    strength = -np.sort(-claim.signs[owner] * gene_scores[member], axis=1)[:, claim.n_studies - 1]
    order = np.lexsort([-strength, owner])
    order = order[strength[order] > _CARRYING_Z]
    return pd.DataFrame({"set": sets.names[owner[order]], "gene": genes[member[order]]})
