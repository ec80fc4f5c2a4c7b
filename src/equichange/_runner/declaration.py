"""How a method is declared. The runner, the shared plots, the gene sets, the report and the command all read this."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.resources import files
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from .._comparison.set_claims import SetClaim
from .chapter import Chapter
from .view import View


@dataclass(frozen=True)
class Needs:
    """What a method asks of the studies."""

    columns: Sequence[str] = ()
    """Of each study's table."""
    min_studies: int = 2
    max_studies: int | None = None
    every_study: bool = False
    """Whether a group, and a gene, count only if all studies have them."""
    samples: bool = False
    """Whether imported tables cannot take part."""
    unshrunken: bool | str = False
    """Whether it relies on the sizes of the fold changes, or the argument with which it does."""
    if_too_many: str = "Name fewer with `studies=`."
    if_lacking: str = ""
    """What to do about a missing column. By default, the error names the methods that work without it."""


@dataclass(frozen=True)
class Situation:
    """The studies that the command has made."""

    n_studies: int
    across: str
    has_errors: bool
    """Whether all have standard errors."""
    of_one_fit: bool
    """Whether those of each group share a fit."""


@dataclass(frozen=True)
class CommandUse:
    """When the command runs a comparison."""

    suits: Callable[[Situation], bool]
    options: Sequence[str] = ()
    """The command's options that it takes. Giving one asks for the method."""
    is_main: bool = False
    """Whether it is the command's answer, on which gene sets are tested, or an extra that may be skipped."""


@dataclass(frozen=True)
class Method:
    """One method. Its folder's `__init__.py` lists it in `METHODS`."""

    name: str
    """That of its tool, and the usual key of its result."""
    folder: str
    """The `__name__` of its package."""
    family: Literal["makes studies", "compares studies", "builds on a result"]
    needs: Needs = field(default_factory=Needs)
    namespace: Literal["tl", "get"] = "tl"
    """A method of `get` stores nothing."""
    stored_as: str = ""
    """The kind of entry that it writes, if not one of its own name."""
    report_order: int | None = None
    """Its place in the report. Its folder then has a `legend.toml`, and a `report.py` with a `Chapter` of its name."""
    calls: Callable[[AnnData, str], pd.DataFrame] | None = None
    """Reads the genes under a key as `calls.with_calls` describes them, for signatures and gene sets."""
    set_claim: Callable[..., SetClaim] | None = None
    """Makes its claim for gene sets, as those of `set_claims` do. Without one, sets are tested study by study."""
    view: Callable[[AnnData, str], View] | None = None
    """Reads what the shared plots show of the result under a key."""
    shared_plots: Mapping[str, int] = field(default_factory=dict)
    """Those that can show it, each with its place among the results that the plot takes by default."""
    command: CommandUse | None = None

    @property
    def function(self) -> str:
        return f"{self.namespace}.{self.name}"

    @property
    def kind(self) -> str:
        return self.stored_as or self.name

    @property
    def chapter(self) -> Chapter:
        """What the report says of it. It is loaded only now, as few calls need it."""
        return getattr(import_module(f"{self.folder}.report"), self.name.upper())

    @property
    def legend(self) -> dict[str, Any]:
        """Its `references`, and under its name each column's heading and meaning."""
        return tomllib.loads(files(self.folder).joinpath("legend.toml").read_text("utf-8"))

    def needing(self, **changes: Any) -> "Method":
        """Return the method as some of its arguments make it."""
        return replace(self, needs=replace(self.needs, **changes))
