"""The default test of gene sets: each study gets a score per set, and the claim of the gene-level result is tested."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._comparison.comparison import Comparison
from ..._comparison.gene_sets import MatchedSets
from ..._comparison.set_claims import SetClaim, in_one_study
from ..._dependence.policy import Dependence
from ..._fit.stored import load_model, study_design
from ..._numerics.fdr import signed_scores
from ..._numerics.model.linear import residual_df
from ..._numerics.signature import signature_test
from ..._runner.calls import PAIR_CALLS, SIGNED_CALLS
from ..._store.gene_tables import directions_of, first_calls
from ..._store.records import Study
from .stats import assumed_correlation_scores, residual_scores

# Only a set with a smaller p-value has genes that carry it, and those have a z score above the second number.
_CARRIED_BELOW, _CARRYING_Z = 0.05, 1.0


def shows_coexpression(study: Study) -> bool:
    """Whether a study has the replicates that tell how a set's genes vary together."""
    return study.fit is not None and bool(residual_df(study_design(study).design))


def score_sets(
    comparison: Comparison,
    genes: np.ndarray,
    joint_claim: Callable[[np.ndarray, Dependence], SetClaim] | None,
    params: Mapping[str, Any],
    sets: MatchedSets,
) -> dict[str, pd.DataFrame]:
    """Test the sets on some `genes`: in a single study, or for the `joint_claim` of several."""
    gene_scores = comparison.dependence.scores[genes]
    columns = zip(comparison.studies, gene_scores.T, strict=True)
    scores = np.column_stack([_study_scores(study, genes, column, sets.members, params) for study, column in columns])
    alone = [in_one_study(column) for column in scores.T]
    claim = alone[0] if joint_claim is None else joint_claim(scores, comparison.dependence)
    tables = {
        "table": _table(sets, sets.sizes, claim, params["alpha"]),
        "members": _carriers(sets, claim, gene_scores, genes),
    }
    if joint_claim is not None:
        sizes = (sets.members @ np.isfinite(gene_scores)).astype(int)
        parts = [_table(sets, size, of_study, params["alpha"]) for size, of_study in zip(sizes.T, alone, strict=True)]
        tables["studies"] = pd.concat(parts, keys=list(comparison.names), names=["study"]).reset_index("study")
    return tables


def _study_scores(
    study: Study, genes: np.ndarray, gene_scores: np.ndarray, members: sparse.csr_array, params: Mapping[str, Any]
) -> np.ndarray:
    """Return each set's z score; NaN if the study tested too few of its genes."""
    tested = np.flatnonzero(~np.isnan(gene_scores))
    members = members[:, tested]
    sizes = np.diff(members.indptr)
    usable = (sizes >= params["min_size"]) & (sizes < len(tested))
    if not usable.any():
        return np.full(len(sizes), np.nan)
    if shows_coexpression(study):
        model, weights = load_model(study, genes[tested]), study_design(study).units["weight"]
        test = signature_test(model.values, model.design, members, weights, borrow=True)
        scores = signed_scores(test.effect, test.pval)
    elif study.screen is not None:
        scores = residual_scores(gene_scores[tested], members, study.screen.residuals[genes[tested]])
    else:
        trusted = not study.extras.get("cells_as_replicates")
        scores = assumed_correlation_scores(gene_scores[tested], members, params["correlation"], calibrated=trusted)
    # Beside strong sets the unchanged ones lag behind, so a set's own genes must also go its way.
    lean = np.sign(scores) * (members @ gene_scores[tested]) / np.sqrt(np.maximum(sizes, 1))
    return np.where(usable, np.sign(scores) * np.clip(lean, 0, np.abs(scores)), np.nan)


def _table(sets: MatchedSets, sizes: np.ndarray, claim: SetClaim, alpha: float) -> pd.DataFrame:
    columns = {"set": sets.names, "size": sizes, "score": claim.score, "pval": claim.pval, "padj": claim.padj}
    table = set_table(columns, alpha, is_pair=claim.signs.shape[1] == 2)
    return table.assign(direction=directions_of(claim.signs)).dropna(subset="pval")


def set_table(columns: dict[str, np.ndarray], alpha: float, *, is_pair: bool) -> pd.DataFrame:
    """Add the `call`. A pair's `score` is positive if it is equivalent, any other if it is up."""
    positive, negative = PAIR_CALLS if is_pair else SIGNED_CALLS
    signs = np.sign(columns["score"]) * (columns["padj"] < alpha)
    return pd.DataFrame(columns).assign(call=first_calls({positive: signs > 0, negative: signs < 0}))


def _carriers(sets: MatchedSets, claim: SetClaim, gene_scores: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
    """List the members that go their set's way in as many studies as it does, the strongest first."""
    carried = np.flatnonzero(claim.pval < _CARRIED_BELOW)
    entries = sets.members[carried].tocoo()
    owner, member = carried[entries.row], entries.col
    strength = -np.sort(-claim.signs[owner] * gene_scores[member], axis=1)[:, claim.n_studies - 1]
    order = np.lexsort([-strength, owner])
    order = order[strength[order] > _CARRYING_Z]
    return pd.DataFrame({"set": sets.names[owner[order]], "gene": genes[member[order]]})
