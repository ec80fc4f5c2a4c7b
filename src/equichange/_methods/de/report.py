"""What the report says of `tl.de`."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from ..._runner.chapter import Chapter, Finding, Overview, Plot, ResultTable, Stored
from ..._runner.words import genes_that, joined, sentences, up_and_down
from ..._store.dataset import Dataset
from ..._store.records import Study
from ..._store.studies import read_studies
from . import charts, get
from .designs import describe_designs

# Studies are stored without a level, so the report takes the usual one.
_ALPHA = 0.05
_MAX_MEANINGS = 3
_OF_RETESTS = ("resampling", "statistic", "pool", "prior", "n_resamples", "seed")
BY_STUDY = ("study", "group")


def _params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Describe the studies under a key, which several calls may have made."""
    studies = read_studies(adata, key)
    fits = [study.fit for study in studies if study.fit is not None]
    calls: dict[tuple[str, str], tuple[str, dict[str, Any], dict[str, None]]] = {}
    for study in studies:
        arguments = _arguments(study)
        calls.setdefault((study.made_by, repr(arguments)), (study.made_by, arguments, {}))[2][study.name] = None
    used = [arguments for _, arguments, _ in calls.values()]
    return {
        "studies": list(dict.fromkeys(study.name for study in studies)),
        "alpha": _ALPHA,
        "calls": list(calls.values()),
        "methods": {fit.method for fit in fits},
        "by_tmm": all(_arguments(study).get("normalize") in ("auto", "tmm") for study in studies if study.fit),
        "retests": {study.retest for study in studies},
        "tools": list(dict.fromkeys(study.extras.get("tool", "unknown") for study in studies if study.kind == "table")),
        "summed_by": Dataset(adata).pseudobulk_columns,
        "adjusted_for": list(dict.fromkeys(column for call in used for column in nuisance(call))),
        "adjusted_alike": len({tuple(nuisance(call)) for call in used}) == 1,
        "hidden": any(call.get("hidden") for call in used),
        "formulas": list(dict.fromkeys(call["formula"] for call in used if call.get("formula"))),
        "donors": list(dict.fromkeys(call["donor"] for call in used if call.get("donor"))),
        "designs": describe_designs(studies),
        "logged": any(fit.scale in ("linear", "intensities") for fit in fits),
        "adjusted": any(study.notes for study in studies),
    }


def _arguments(study: Study) -> dict[str, Any]:
    if study.retest:
        return {name: study.extras[name] for name in ("de_key", *_OF_RETESTS) if name in study.extras}
    if study.fit is None:
        return {} if study.screen is None else dict(study.screen.arguments)
    stored = {"condition": study.fit.condition or None, "layer": study.fit.layer, "method": study.fit.method}
    # A case that names its study is left out, so that a screen takes one line.
    stored["case"] = None if study.name.endswith(study.contrast.case) else study.contrast.case
    stored["control"] = study.contrast.control or None
    return stored | study.extras.get("arguments", {})


def nuisance(arguments: Mapping[str, Any]) -> list[str]:
    """List the columns that a call adjusted for."""
    return [column for column in (arguments.get("block"), *arguments.get("covariates", ())) if column]


def _changes(stored: Stored, rows: pd.DataFrame) -> Finding:
    if rows["log_fc"].count() and rows["pval"].isna().all():
        return Finding("A signature, which has no tests.", f"Genes with a value: {rows['log_fc'].count():,}.")
    called = rows[rows["padj"] < _ALPHA]
    tested = up_and_down(rows["pval"].count(), (called["log_fc"] > 0).sum(), (called["log_fc"] < 0).sum())
    on_off = [
        f"Found only in the {side}, and so without a test: {len(genes):,}, {stored.examples(genes)}."
        for status, side in (("only_case", "cases"), ("only_control", "controls"))
        if len(genes := rows[rows["status"] == status])
    ]
    headline = genes_that(len(called), "change") if len(called) else "No gene is shown to change."
    return Finding(headline, sentences(tested, stored.top(called), *on_off), len(called))


def meaning_of_change(studies: Sequence[Study]) -> str:
    """Say what the studies compare, and so what "up" means."""
    names: dict[str, dict[str, None]] = {}
    n_names = len({study.name for study in studies})
    for study in studies:
        case, control = study.contrast.case, study.contrast.control
        column = "" if study.fit is None else study.fit.condition
        # One line stands for the many treatments of a screen.
        case = "the study's name" if case == study.name and n_names > 1 else f"“{case}”"
        meanings = {
            "groups": f"higher where {column or 'the label'} is {case} than where it is “{control}”",
            "slope": f"rising with {column or case}, per unit",
            "contrast": "a positive contrast of the model",
            "ratio": "a positive log ratio",
            "screen": "higher in the cells with a perturbation than in their control cells",
            "table": "a positive log fold change in the imported table",
        }
        names.setdefault(meanings[study.kind], {})[study.name] = None
    if len(names) == 1:
        return f"“Up” means {next(iter(names))}."
    if len(names) > _MAX_MEANINGS:
        return "“Up” means higher in a study's cases than in its controls, which the table of studies names."
    return f"“Up” means: {'; '.join(f'for {joined(which, 4)}, {meaning}' for meaning, which in names.items())}."


SAMPLE_PLOT = Plot(
    charts.components,
    """Each point is a sample, placed by the two main axes of variation among its study's samples. A lone point may be a
    bad or mislabelled sample. Circled ones were given less weight.""",
    by=BY_STUDY,
)

DE = Chapter(
    title="Each study by itself",
    params=_params,
    overview=Overview("Studies", SAMPLE_PLOT, meaning=meaning_of_change),
    tables=[ResultTable("Genes", get.de, first=["log_fc", "padj", "pval"])],
    by=BY_STUDY,
    find=_changes,
    gene_view=charts.GENE_VIEW,
    caveat="""
        These are the genes with an adjusted p-value below {{ alpha }}. A gene that passes in one study and not in
        another need not differ between them.""",
    plots=[
        Plot(
            charts.volcano,
            "Each point is a gene: to the right if it goes up, and the higher the stronger the evidence.",
            by=BY_STUDY,
        )
    ],
    method=[
        """{% if tools %}Result tables were imported{% if "unknown" not in tools %} from {{ tools | joined }}{% endif
        %}, with their own adjusted p-values where they had any.{% endif %}""",
        "{% if summed_by and methods %}Cells were pooled into samples by {{ summed_by | joined }}.{% endif %}",
        "{{ designs }}",
        "{% if logged %}Values that were neither counts nor logarithms were transformed to log2.{% endif %}",
        """{% if "voom" in methods %}Counts were filtered by expression {{ cite("chen") }}, normalised{% if by_tmm %} by
        TMM {{ cite("tmm") }}{% endif %} and given voom's precision weights {{ cite("voom") }}.{% endif %}""",
        """{% if methods %}Each gene was fitted by a linear model{% if formulas %} ({{ formulas | joined }}){% endif
        %}{% if adjusted_for %}, allowing for {{ adjusted_for | joined(20) }}{% if not adjusted_alike %} where the
        arguments say so{% endif %},{% endif %} and tested by a moderated t statistic {{ cite("smyth") }}. P-values were
        adjusted within each study {{ cite("bh") }}.{% endif %}""",
        """{% if hidden %}Hidden factors were estimated from the residuals, after RUV-4 {{ cite("ruv") }}, and added to
        the model.{% endif %}""",
        """{% if donors %}Samples of the same {{ donors | joined }} were taken to be correlated, not
        independent.{% endif %}""",
        """{% if "limma-trend" in methods %}With limma-trend, the prior variance followed expression.{% endif %}""",
        "{% if adjusted %}Further adjustments are listed with the studies.{% endif %}",
    ],
)
