"""What the plots need to know of dose series, whichever tool fitted them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

from ..._checks.labels import as_label
from ..._checks.messages import listing
from ..._store.inputs import label_colors
from ..._store.records import Study
from ..._store.studies import read_params, read_studies
from .get import RESPONDING, dose_key
from .stats.families import Form, shape


@dataclass(frozen=True)
class DoseView:
    """One dose series."""

    study: Study
    title: str
    """Its name, unless that is only a default, and its group."""
    unit: str
    tested: tuple[float, float]
    """The lowest and the highest positive dose."""
    prior_kind: str | None
    bmr: float | None
    """`None` for EC50s."""
    color: str
    """The same in every plot."""

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.study.table.frame(self.study.genes)

    def curves(self, genes: np.ndarray, doses: np.ndarray) -> np.ndarray:
        """Evaluate the own curves of the genes at some positions, as genes × doses; NaN for those without one."""
        fit = {name: column.to_numpy()[genes, None] for name, column in self.table.items()}
        with np.errstate(divide="ignore"):
            levels = np.log(doses)
        if self.bmr is None:
            return fit["c"] + (fit["d"] - fit["c"]) * expit(-fit["b"] * (levels - fit["log_ec50_raw"]))
        shapes = np.full((len(genes), len(doses)), np.nan)
        for form in Form:
            rows = fit["form"][:, 0] == form
            shapes[rows] = shape(form, levels, *(fit[name][rows] for name in ("location", "steepness", "skew")))
        return fit["baseline"] + fit["height"] * shapes

    def interval(self, gene: str) -> np.ndarray:
        """Return a gene's EC50 or BMD, and its limits."""
        fit = self.table.loc[gene]
        if self.bmr is None:
            return np.exp(fit[["log_ec50", "ci_low", "ci_high"]].to_numpy(float))
        return fit[["bmd", "bmdl", "bmdu"]].to_numpy(float)

    def effective_doses(self, level: int) -> np.ndarray:
        """Return the BMDs that count towards a point of departure, or the responding genes' EC`level`s."""
        if self.bmr is None:
            return self.table[f"ec{level}"][self.table["status"].isin(RESPONDING)].to_numpy()
        return self.table["bmd"][self.table["status"].isin(["fitted", "below_range"])].to_numpy()


def dose_views(adata: AnnData, key: str | None, study: str | None, group: str | None) -> list[DoseView]:
    """Describe one study or all, in one group or all."""
    key, kind = dose_key(adata, key)
    params, studies = read_params(adata, key, kind), read_studies(adata, key, kind=kind)
    colors = {name: f"C{number}" for number, name in enumerate(dict.fromkeys(series.name for series in studies))}
    colors |= label_colors(adata, params.get("study") or "")
    chosen = studies if study is None else read_studies(adata, key, study, kind=kind)
    if group is not None:
        groups = dict.fromkeys(series.group for series in chosen if series.group is not None)
        if not (chosen := [series for series in chosen if series.group == as_label(group)]):
            raise ValueError(f"There is no group {group!r}. The groups are: {listing(groups)}.")
    views = []
    for series in chosen:
        doses = series.samples["dose"][series.samples["dose"] > 0]
        title = ", ".join(filter(None, [series.name if params.get("study") else None, series.group]))
        tested = doses.min(), doses.max()
        views.append(
            DoseView(series, title, params["dose"], tested, params.get("prior"), params.get("bmr"), colors[series.name])
        )
    return views
