"""The arguments that say how to fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._checks.arguments import check_between, check_choice
from .._checks.labels import as_list
from .._scale.values import ScaleRequest
from .formulas import Formula


@dataclass
class FitOptions:
    """What all tools that fit samples are told. It is checked when it is made."""

    method: str = "auto"
    scale: str = "auto"
    normalize: str = "auto"
    log_base: float | None = None
    layer: str | None = None
    min_count: float = 10
    formula: Formula | None = None
    block: str | None = None
    donor: str | None = None
    covariates: Sequence[str] = ()
    scale_argument: Literal["method", "scale"] = "method"

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "limma", "limma-trend", "voom"))
        check_choice("normalize", self.normalize, ("auto", "tmm", "none"))
        check_between("min_count", self.min_count, 0, np.inf, include_low=True)
        if self.log_base is not None:
            check_between("log_base", self.log_base, 1, np.inf)
        self.covariates = list(dict.fromkeys(as_list(self.covariates)))

    @property
    def adapts(self) -> bool:
        """Whether the model may be fitted to the data's flaws. A named method is the textbook one."""
        return self.method == "auto"

    @property
    def request(self) -> ScaleRequest:
        return ScaleRequest(
            {"auto": self.scale, "voom": "counts"}.get(self.method, "log"), self.log_base, self.scale_argument
        )

    @property
    def columns(self) -> dict[str, str]:
        """The columns of `obs` that the model needs, each with the argument that names it."""
        columns = dict.fromkeys(self.covariates, "covariates") | ({} if self.block is None else {self.block: "block"})
        return columns | dict.fromkeys(self.formula.variables if self.formula else (), "formula")
