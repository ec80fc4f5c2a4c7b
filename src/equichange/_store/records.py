"""What is known about a study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from .columns import Columns
from .dataset import Dataset

DE_COLUMNS = ["log_fc", "se", "stat", "df", "pval", "padj", "mean_expr"]
# The `tool` of a table that has only z scores or predictions, as its `log_fc`.
SIGNATURE = "signature"

Kind = Literal["groups", "slope", "contrast", "ratio", "table", "screen", "dose_response", "benchmark_dose"]
Retest = Literal["rbm", "sam"]
_MAKERS = {"ratio": "tl.de_ratios", "table": "pp.combine"} | dict.fromkeys(("groups", "slope", "contrast"), "tl.de")


@dataclass(frozen=True, eq=False)
class Fit:
    """One model of some samples: enough to read them again and to resample them. The studies of a fit share it."""

    samples: Columns
    """A row per sample.

    Who it is: `sample`, `checksum`, and `individual` and `source` (empty if unknown). Its row of the design: `label`,
    a slope's `level`,
    the codes `cell`, `block` and `donor` (−1 if the model has none), `column_<i>` and `weight`. Its scale:
    `library_size`, `size_factor` or `offset`; `log_base` if it was logged, with `pseudocount` if from counts;
    `added` before the log of linear values; `missing_value`, and `filled` for batches that lack genes.
    Hidden factors are among the columns, and also `factor_<i>`. A dose series has `dose`.
    """
    method: str
    scale: str
    """What the stored values are: `"counts"`, `"linear"`, `"intensities"` or `"log"`."""
    condition: str = ""
    """The column of `obs` that was tested, if there is just one."""
    layer: str | None = None
    prior_df: float = 0.0
    voom_trend: list[list[float]] | None = None


@dataclass(frozen=True, eq=False)
class Screen:
    """What the perturbations of one cell line or cell type have in common. Nothing later needs its cells again.

    Each of its studies has its number in `extras["member"]`, and so have its rows of the tables.
    """

    arguments: Mapping[str, Any]
    """Those of `tl.screen`."""
    label: str | None
    """The cell line or cell type."""
    n_controls: int
    n_terms: int
    """The first so many sources of noise are the coefficients of the controls' model. Any others are cells."""
    among_controls: bool
    """Whether all cells are the controls of the perturbations that they lack."""
    sources: pd.DataFrame
    """`member`, `source` and `weight`: how independent sources of noise enter a study's estimates."""
    guides: pd.DataFrame
    """`member` (−1 for the control), and the columns of `get.guides` from `guide` on."""
    calibration: pd.DataFrame
    """`guide`, and some of the `expected` and `observed` p-values of each control guide's genes."""
    residuals: np.ndarray
    """Genes × random parts of the control cells, with a variance of 1 per gene."""


@dataclass(frozen=True)
class Contrast:
    """What a study tests within its fit."""

    case: str = ""
    control: str = ""
    level: str = ""
    """Its label in the column `study`."""
    sides: tuple[int, int] = (-1, -1)
    """The cells of its cases and of its controls, if it has those."""
    weights: tuple[float, ...] | None = None
    """One per column of the model. With `None`, each cell has a mean of its own."""


@dataclass(frozen=True)
class Study:
    """One signed effect per gene, or one dose series, in one group of `groupby` or in none."""

    name: str
    group: str | None
    table: Columns
    """A row per gene: `DE_COLUMNS`, and with a fit also `prior_variance`, `checksum` and perhaps `inflation`.

    A screen has `noise`, the expected squared error of `log_fc`. For few counts, that is less than the square of `se`.
    """
    kind: Kind
    fit: Fit | None = None
    """`None` for an imported table and in a screen, which have no samples."""
    contrast: Contrast = field(default_factory=Contrast)
    shift: float = 0.0
    """The log2 fold change that was removed from all genes."""
    notes: tuple[str, ...] = ()
    """What was decided about it."""
    retest: Literal["", Retest] = ""
    """The resampling test that gave its p-values. `extras` then holds the `de_key` and `fingerprint` of its source."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """Numbers, text and small tables that belong to its method."""
    fingerprint: str = ""
    """Set on storing, from the table and the design. Results keep it, to notice a new fit."""
    dataset: Dataset | None = field(default=None, compare=False, repr=False)
    """Set on reading: where its samples can be read again."""
    as_group: bool = False
    """Whether `name` and `group` have changed places, to compare groups."""
    screen: Screen | None = None

    @property
    def label(self) -> str:
        """The study as messages name it."""
        return study_label(self.stored_name, self.name if self.as_group else self.group)

    @property
    def samples(self) -> Columns:
        """The samples of its fit, which it must have."""
        assert self.fit is not None
        return self.fit.samples

    @property
    def genes(self) -> pd.Index:
        """The names of the rows of its table, once it has been read."""
        assert self.dataset is not None
        return self.dataset.genes

    @property
    def has_samples(self) -> bool:
        """Whether it was fitted, and is not in an AnnData that keeps nothing but results."""
        return self.fit is not None and self.dataset is not None and len(self.dataset.sample_names) > 0

    @property
    def is_signature(self) -> bool:
        return self.extras.get("tool") == SIGNATURE

    @property
    def stored_name(self) -> str:
        return self.extras["stored_name"] if self.as_group else self.name

    @property
    def made_by(self) -> str:
        return maker(self.kind, self.retest)


def maker(kind: str, retest: str = "") -> str:
    """Name the function that makes such a study."""
    return f"tl.{retest}" if retest else _MAKERS.get(kind, f"tl.{kind}")


def study_label(name: str, group: str | None) -> str:
    """Name a study in a message."""
    return f"study {name!r}" + ("" if group is None else f" in {group!r}")


def refuse_screens(studies: Iterable[Study], what: str, instead: str) -> None:
    """Refuse the studies of a screen for something that needs samples."""
    for study in studies:
        if study.screen is not None:
            raise ValueError(f"{what} needs samples, but {study.label} comes from the cells of a screen. {instead}")
