"""Plots. Each takes `ax` and `show`, and returns its Axes when it is not shown."""

from ._methods.de.plot import pvalues, volcano
from ._methods.de.plot_gene import gene
from ._methods.de.plot_samples import samples
from ._methods.dose.plot import dose_accumulation, dose_curve, dose_prior, dose_shrinkage, point_of_departure
from ._methods.eci.plot import eci, eci_intervals
from ._methods.enrich.plot import enrich
from ._methods.holdout.plot import holdout
from ._methods.impact.plot import impact
from ._methods.power.plot import power
from ._methods.rank_overlap.plot import rank_overlap
from ._methods.sam.plot import sam
from ._methods.screen.plot import guides
from ._methods.sdef.plot import sdef, sdef_null
from ._methods.sharing.plot import sharing
from ._methods.similarity.plot import similarity
from ._methods.tost.plot import tost
from ._plots.dotplot import dotplot
from ._plots.forest import forest
from ._plots.heatmap import heatmap

__all__ = [name for name in dir() if not name.startswith("_")]
