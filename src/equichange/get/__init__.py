"""Results as flat tables, most significant first."""

from ._de import de, gene_values
from ._genes import eci, replicability, tost
from ._studies import overlap, similarity

__all__ = ["de", "eci", "gene_values", "overlap", "replicability", "similarity", "tost"]
