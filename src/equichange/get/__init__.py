"""Results as flat tables, most significant first."""

from ._de import de, gene_values
from ._genes import eci

__all__ = ["de", "eci", "gene_values"]
