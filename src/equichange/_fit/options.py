"""The arguments that say how to fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .._checks.arguments import check_between, check_choice
from .._checks.errors import InputError, Message
from .._checks.labels import as_list
from .._scale.verdict import ScaleRequest
from .._store.records import Study
from .formulas import Formula

SCALES = ("auto", "counts", "linear", "log")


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
    hidden: int | str = 0

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "limma", "limma-trend", "voom"))
        check_choice("normalize", self.normalize, ("auto", "tmm", "total", "none"))
        check_between("min_count", self.min_count, 0, np.inf, include_low=True)
        if self.log_base is not None:
            check_between("log_base", self.log_base, 1, np.inf)
        if self.hidden != "auto":
            if isinstance(self.hidden, bool) or not isinstance(self.hidden, Integral) or self.hidden < 0:
                raise InputError('{@hidden} must be a number of factors, or "auto"; got {value!r}.', value=self.hidden)
            self.hidden = int(self.hidden)
        self.covariates = list(dict.fromkeys(as_list(self.covariates)))
        if (scale := self.request.scale) in SCALES[1:]:
            self._refuse_arguments_beside(scale)

    def _refuse_arguments_beside(self, scale: str) -> None:
        given = [
            (self.method == "voom", "counts", Message('{@method:"voom"}')),
            (self.normalize in ("tmm", "total"), "counts", Message("{@normalize:{how!r}}", how=self.normalize)),
            (self.min_count != FitOptions.min_count, "counts", Message("{@min_count}")),
            (self.log_base is not None, "log", Message("{@log_base}")),
        ]
        for is_given, needed, argument in given:
            if is_given and scale != needed:
                raise InputError(
                    "{argument} is for {values}, but {stated} says that the values are not. Leave out one of them.",
                    argument=argument,
                    values="logs" if needed == "log" else needed,
                    stated=Message('{@method:"voom"}' if self.scale == "auto" else "{@scale:{scale!r}}", scale=scale),
                )

    @property
    def adapts(self) -> bool:
        """Whether the model may be fitted to the data's flaws. A named method is the textbook one."""
        return self.method == "auto"

    @property
    def request(self) -> ScaleRequest:
        of_method = {"auto": "auto", "voom": "counts"}.get(self.method, "limma")
        return ScaleRequest(of_method if self.scale == "auto" else self.scale, self.log_base)

    @property
    def columns(self) -> dict[str, str]:
        """The columns of `obs` that the model needs, each with the argument that names it."""
        columns = dict.fromkeys(self.covariates, "covariates") | ({} if self.block is None else {self.block: "block"})
        return columns | ({name: self.formula.role(name) for name in self.formula.variables} if self.formula else {})

    def refuse_unused_base(self, studies: Sequence[Study]) -> None:
        """Refuse a `log_base` if none of a call's studies turned out to hold logs."""
        if self.log_base is not None and not any("log_base" in study.samples for study in studies):
            raise InputError(
                '{@log_base} is for logs, but the values are too large for logs. Leave it out, or pass {@scale:"log"}.'
            )
