"""The descriptions of the parameters that several functions share."""

import re
from collections.abc import Callable
from inspect import cleandoc, signature
from textwrap import indent
from typing import Any

_DESCRIPTIONS = {
    "across": """\
`"groups"` compares the groups of `groupby`, such as cell types, within each study. `studies` then names groups.""",
    "adata": "With the result.",
    "ax, show": """\
The Axes to draw on, and whether to show the figure. Default: `sc.settings.autoshow`. With `sc.settings.autosave`, it is
saved in `sc.settings.figdir`.""",
    "block": "The column of `obs` that pairs samples, such as the subject or the batch. It is a fixed effect.",
    "copy": "Whether to return a copy instead of writing to `adata`.",
    "covariates": "Columns of `obs` to adjust for. Numeric columns are slopes; all others are factors.",
    "de_key": "Where the studies are stored.",
    "dose, study, control": """\
The column of `obs` with the doses, in any one unit, and 0 for untreated samples; at least four must differ. The column
with one series per level, such as the compound (default: the one that `pp.combine` made, or else a single study named
after `dose`). And the level of `study` whose samples, such as a vehicle, are dose 0 of every other level.""",
    "gene_symbols": """\
The column of `var` with the gene names to show and to match; a gene without one keeps its own name. A table keeps the
`var_names`, and gains `symbol` beside them. Its lists of genes hold the symbols.""",
    "group": "The group to show. Default: a panel for each.",
    "groupby": """\
A column of `obs`, such as the cell type. Everything is repeated within each level, FDR included. A level with
too few samples is skipped, and the log says why.""",
    "independent": """\
`True` takes the studies' noise to be uncorrelated, and warns if their samples say otherwise. `False` allows for more
than is known, by the method's most cautious procedure; one that has none makes no call. Default: what the samples
show, and for tables what their quiet genes show.""",
    "key": "Where the result is stored.",
    "key_added": "Where to store the result.",
    "layer": "The layer to use instead of `X`.",
    "log_base": "The base of log values. Default: what the values show, else what `sc.pp.log1p` recorded, else 2.",
    "mask_obs": "The samples to use, as a boolean array or the name of a boolean column of `obs`.",
    "n_jobs": """\
The number of threads, which does not change the result. Default: `OMP_NUM_THREADS` or `NUMBA_NUM_THREADS` where set,
and otherwise all usable cores.""",
    "normalize": """\
`"tmm"` is edgeR's TMM for counts, and `"total"` takes their library sizes from `obs`. `"auto"` is TMM, and also removes
a clear shift of all fold changes. `"none"` takes the values as they are, and counts per million.""",
    "rng": "A seed or a Generator.",
    "scale": """\
What the values are: `"counts"`, whole or estimated; `"linear"`, such as TPM, FPKM, normalised counts and intensities;
or `"log"`. `"auto"` tells them apart per fit, and refuses single cells and scaled genes. A named scale is trusted.""",
    "use_raw": "Whether to read `.raw`, where CELLxGENE keeps the counts. The genes stay those of `var`.",
}
_PLOT_RETURNS = "The Axes, or a list for several panels, unless the figure is shown."
# A line that is not indented, and the indented ones below it.
_ENTRY = re.compile(r"^(\S.*)(?:\n .*)*", re.MULTILINE)


def complete_docstring(function: Callable[..., Any]) -> None:
    """Describe the shared parameters that the docstring does not, in the order of the signature, and a plot's Axes."""
    sections = cleandoc(function.__doc__ or "").split("\n\n")
    heading = "Parameters\n----------\n"
    at = next((at for at, text in enumerate(sections) if "\n---" in text), len(sections))
    given = sections.pop(at).removeprefix(heading) if "".join(sections[at:]).startswith(heading) else ""

    entries = {
        name: f"{names}\n{indent(text, '    ')}" for names, text in _DESCRIPTIONS.items() for name in names.split(", ")
    }
    entries |= {name: entry[0] for entry in _ENTRY.finditer(given) for name in entry[1].split(", ")}
    parameters = signature(function).parameters
    added = [heading + "\n".join(dict.fromkeys(entries[name] for name in parameters))]
    if "show" in parameters and not any(text.startswith("Returns\n") for text in sections):
        added.append(f"Returns\n-------\n{_PLOT_RETURNS}")
    function.__doc__ = "\n\n".join([*sections[:at], *added, *sections[at:]])
