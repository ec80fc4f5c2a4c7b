"""What the report's page draws of shared effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._plots.charts import N_GENES, gene_matrix, pair_cells
from ..._plots.ordering import cluster_order
from ..._plots.palette import CALL_COLORS, DIRECTION_COLORS
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Matrix, Rows
from ..._runner.getters import result_table
from ..._runner.words import joined
from . import get

SHARED_RAMP = ["white", CALL_COLORS["equivalent"]]
_N_PATTERNS = 12


@dataclass(frozen=True)
class Patterns:
    """The commonest sets of studies in which genes are called."""

    signs: np.ndarray
    """Patterns × studies: 1 for a call in the gene's direction, and −1 for one in the other."""
    counts: np.ndarray
    n_up: np.ndarray
    blind: np.ndarray
    """Patterns × studies: whether most of the genes were not tested there."""

    @classmethod
    def of(cls, effects: pd.DataFrame, names: pd.Index, n_patterns: int) -> "Patterns":
        genes, listed = pd.factorize(effects["gene"])
        signs, untested = np.zeros((len(listed), len(names)), np.int8), np.ones((len(listed), len(names)), bool)
        cells = genes, names.get_indexer(effects["study"])
        signs[cells] = (effects["direction"] == "up").to_numpy(int) - (effects["direction"] == "down").to_numpy(int)
        untested[cells] = effects["lfsr"].isna()
        untested, signs = untested[signs.any(axis=1)], signs[signs.any(axis=1)]
        # A gene's direction is that of most studies, or in a tie that of the first.
        lead = np.sign(2 * signs.sum(axis=1) + signs[np.arange(len(signs)), np.abs(signs).argmax(axis=1)])
        patterns, which, counts = np.unique(signs * lead[:, None], axis=0, return_inverse=True, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:n_patterns]
        n_up = np.bincount(which.ravel(), lead > 0, len(counts))[top]
        blind = pd.DataFrame(untested).groupby(which.ravel()).mean().to_numpy()[top] > 0.5
        return cls(patterns[top], counts[top], n_up, blind)


def pair_matrix(pairs: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Return the share of their changes that each two studies have in common, with alike studies together."""
    matrix, (a, b) = np.eye(len(names)), (names.get_indexer(pairs[side]) for side in ("study_a", "study_b"))
    matrix[a, b] = matrix[b, a] = pairs["similar_size"]
    order, _ = cluster_order(np.nan_to_num(matrix))
    return pd.DataFrame(matrix, names, names).iloc[order, order]


def _effects(adata: AnnData, *, key: str) -> pd.DataFrame:
    effects = result_table(adata, key, "sharing", "effects")
    return effects[effects["gene"].isin(adata.var_names)]


def patterns(stored: Stored, part: Part) -> Rows:
    """Count the genes of the commonest sets of studies, as a bar of those that go up and one of those that go down."""
    effects = part.among(stored.read(_effects))
    names = pd.Index(np.asarray(effects["study"].unique()))
    if not len((found := Patterns.of(effects, names, _N_PATTERNS)).counts):
        raise ValueError("No gene is called.")
    labels = [_described(names, signs, blind) for signs, blind in zip(found.signs, found.blind, strict=True)]
    table = pd.DataFrame({"pattern": labels, "note": [f"{n:,}" for n in found.counts]})
    up, down = (
        table.assign(way="up", start=0, end=found.n_up),
        table.assign(way="down", start=found.n_up, end=found.counts),
    )
    bars = pd.concat([up, down]).sort_index(kind="stable").eval("n = end - start").query("n > 0")
    return Rows(
        Axis("n", "Genes"), "pattern", bars, "start", "end", Colors("way", DIRECTION_COLORS), note="note", bars=True
    )


def _described(names: pd.Index, signs: np.ndarray, blind: np.ndarray) -> str:
    along, against, neither = (names[signs == sign] for sign in (1, -1, 0))
    text = joined(along, len(names)) + (" alone" if len(along) == 1 and not len(against) else "")
    if len(along) == len(names):
        text = f"All {len(names)}"
    elif len(along) > max(3, len(neither)) and not len(against):
        text = f"All but {joined(neither, len(names))}"
    text += f"; the other way in {joined(against, len(names))}" if len(against) else ""
    return text + (f" (mostly not tested in {joined(names[blind], 3)})" if blind.any() else "")


def leading_genes(stored: Stored, part: Part) -> Matrix:
    """Show the shrunken effects of the first genes of each pattern."""
    genes = get.taking_turns(part.rows)["gene"].head(N_GENES).to_numpy()
    effects = part.among(stored.read(_effects))
    effects = effects[effects["gene"].isin(genes)].astype({"gene": object, "study": object})
    log_fc, lfsr = (effects.pivot(index="gene", columns="study", values=name).loc[genes] for name in ("log_fc", "lfsr"))
    called = lfsr.to_numpy() < stored.params["alpha"]
    return gene_matrix(genes, list(log_fc), log_fc.to_numpy(), called, "Shrunken log2 fold change")


def pairs(stored: Stored, part: Part) -> Matrix:
    """Show how much of their changes each two studies share."""
    table = part.among(stored.read(get.sharing_pairs))
    shares = pair_matrix(table, pd.Index(pd.unique(table[["study_a", "study_b"]].to_numpy().ravel())))
    cells = pair_cells(table, shares.index).assign(share=100 * shares.to_numpy().ravel())
    axes = Axis("study_a"), Axis("study_b"), Axis("share", "Same sign, within twofold (%)")
    return Matrix(*axes, cells, SHARED_RAMP, (0, 100), shown=["n_genes"])
