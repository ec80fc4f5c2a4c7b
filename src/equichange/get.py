"""Results as flat tables, most significant first."""

from ._methods.de.get import de, gene_values
from ._methods.de.samples import samples, studies
from ._methods.dose.get import benchmark_dose, dose_response, dose_values, point_of_departure, potency
from ._methods.eci.get import eci
from ._methods.enrich.get import enrich
from ._methods.ftest.get import ftest
from ._methods.holdout.get import holdout
from ._methods.impact.get import impact
from ._methods.meta.get import meta
from ._methods.overlap.get import overlap
from ._methods.power.get import power
from ._methods.rank_overlap.get import rank_overlap, rank_overlap_map
from ._methods.replicability.get import replicability
from ._methods.sam.get import sam, sam_genes
from ._methods.score.get import signature
from ._methods.screen.get import guides
from ._methods.sdef.get import sdef, sdef_curve, sdef_genes, sdef_tests
from ._methods.sharing.get import sharing, sharing_pairs, sharing_patterns
from ._methods.similarity.get import similarity
from ._methods.tost.get import tost

__all__ = [name for name in dir() if not name.startswith("_")]
