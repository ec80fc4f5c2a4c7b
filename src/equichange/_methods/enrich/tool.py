"""Gene sets that change, in one study or in several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_choice, check_count, check_unique_genes, resampling_seed
from ..._checks.labels import gene_symbols_of
from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison, by_group, source_comparisons
from ..._comparison.gene_sets import MatchedSets
from ..._fit.stored import check_samples
from ..._public import public
from ..._runner.calls import call_signs, with_calls
from ..._runner.declaration import Method
from ..._runner.getters import study_table
from ..._runner.registry import keys_with_calls, method_under
from ..._runner.repeats import without_calls
from ..._runner.run import run
from ..._runner.selection import check_evidence
from ..._store.records import Study
from ..._store.results import read_result, remaining_sources, stack_groups, stack_tables, write_derived, write_result
from ..._store.selection import select_studies
from ..._store.studies import has_studies
from ...io._gene_sets import GeneSets, read_gene_sets
from . import ENRICH
from .counts import count_sets
from .keys import USUAL_KEY, make_room
from .scores import score_sets, shows_coexpression

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class _Family:
    """Genes within which sets are tested, with a false discovery rate of their own."""

    group: str | None
    study: str | None
    genes: np.ndarray
    test: Callable[[MatchedSets], Tables]
    repeats_study: bool
    """Whether it compares a study with itself."""


@public
def enrich(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    method: Literal["auto", "ecea", "ora"] = "auto",
    key: str = "eci",
    studies: Sequence[str] | None = None,
    gene_symbols: str | None = None,
    min_size: int = 10,
    max_size: int = 500,
    alpha: float = 0.05,
    correlation: float = 0.15,
    n_resamples: int = 1000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    key_added: str = "enrich",
    copy: bool = False,
) -> AnnData | None:
    """Find the gene sets that go up or down, in one study or in several, and say which way they go in each.

    Sets are compared with the genes that were tested, never with the genome; with `groupby`, in each group.

    Parameters
    ----------
    adata
        With studies, or with a result that compares them.
    gene_sets
        A file with a set per row (GMT) or per column (GMX, CSV), a mapping from each set's name to its genes, or a
        table or file with the columns `source` (the set) and `target` (the gene), as decoupler has them. `"auto"`
        tests the genes with a negative `weight` apart from the others. Symbols, Ensembl and Entrez IDs of human,
        mouse and rat are matched with the data's names.
    method
        `"auto"` scores each set in each sample and tests the scores with the study's design, which allows for
        co-expression. The other two take genes as independent, so they find co-expressed sets by chance.
        `"ecea"` is equivalent change enrichment analysis (Thompson and Koestler 2020): GSEA on the genes ranked by
        their ECI. `"ora"` tests whether the genes' calls are over-represented.
    key
        What to test. The result of `tl.eci` or `tl.tost`: sets that change in both studies. That of
        `tl.replicability`: in `min_studies` of them. That of `tl.meta`: on average. That of `tl.sharing`, or the
        studies themselves (`"de"`): in each study. If there is only one study, the default takes it.
    studies
        Where `key` holds studies, the names of those to test. Default: all.
    gene_symbols
        The column of `var` with the names that the sets use, which the result then shows. Default: `var_names`.
    min_size, max_size
        Only sets with so many tested genes are tested.
    alpha
        The false discovery rate of the calls.
    correlation
        For `"auto"`, the least correlation between a set's genes in a table, which has no samples to tell it.
    n_resamples
        For `"ecea"`, the number of random sets that normalise a score. P-values can be far below its inverse.
    key_added
        Where to store the result. Under the default, the sets of another `key` or of other `studies` are kept: they
        move to `f"enrich_{their key}"`.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.enrich`. It is stored in:

    `.uns[key_added]`
        `table`, with a row per set; `members`, with a row per gene that carries a set's result; `studies`, with each
        study's own test, if `"auto"` joined several; `sources`; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> sick = adata.obs["outcome"] == "symptomatic"
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    >>> ec.tl.eci(adata)
    >>> interferon = adata.var_names[adata.var_names.str.match("IFI|OAS|ISG|MX")]
    >>> ec.tl.enrich(adata, {"interferon": interferon})
    >>> ec.get.enrich(adata)[["call", "direction"]].to_numpy().tolist()
    [['equivalent', 'up']]
    """
    check_choice("method", method, ("auto", "ecea", "ora"))
    check_count("min_size", min_size, 1)
    check_count("max_size", max_size, min_size)
    check_between("alpha", alpha, 0, 1)
    if correlation != 0:
        check_between("correlation", correlation, 0, 1)
    params: dict[str, Any] = {"method": method, "gene_symbols": gene_symbols, "min_size": min_size}
    params |= {
        "max_size": max_size,
        "alpha": float(alpha),
        "correlation": float(correlation),
        "n_resamples": n_resamples,
    }
    params["seed"] = resampling_seed(n_resamples, rng)

    def compute() -> tuple[str, Tables]:
        check_unique_genes(adata)
        source, origin = _source(adata, key, studies)
        symbols = gene_symbols_of(adata.var, gene_symbols)
        if method == "auto":
            families = list(_score_families(adata, source, origin, studies, params))
        else:
            families = list(_count_families(adata, source, origin, studies, params))
        tested = np.zeros(adata.n_vars, bool)
        for family in families:
            tested[family.genes] = True
        if not tested.any():
            raise ValueError(f"No gene has a test under the key {source!r}, so there is nothing to find sets among.")
        # Genes that a set expects to go opposite ways would cancel in its mean.
        sets = read_gene_sets(gene_sets, symbols, by_sign=method == "auto")
        tables = _test_families(families, MatchedSets.of(sets, symbols, tested), min_size, max_size)
        positions = tables["members"]["gene"].to_numpy()
        tables["members"]["gene"] = adata.var_names[positions]
        if gene_symbols is not None:
            tables["members"]["symbol"] = symbols.to_numpy()[positions]
        return source, tables

    def store(target: AnnData, outcome: tuple[str, Tables]) -> None:
        source, tables = outcome
        used = select_studies(target, studies, source) if has_studies(target, source) else None
        if key_added == USUAL_KEY:
            make_room(target, source, None if used is None or studies is None else [study.name for study in used])
        if used is not None:
            write_result(target, key_added, "enrich", params | {"de_key": source}, tables, used)
        else:
            write_derived(target, key_added, "enrich", params, tables, source)

    return run(adata, ENRICH, compute, store, key_added=key_added, copy=copy)


def _source(adata: AnnData, key: str, studies: Sequence[str] | None) -> tuple[str, Method]:
    """Return the key to read and its method, if it holds something whose genes have calls."""
    if key == "eci" and key not in adata.uns and has_studies(adata, "de"):
        key = "de" if len({study.name for study in select_studies(adata, studies, "de")}) == 1 else key
    origin = method_under(adata, key)
    if origin is None or origin.calls is None:
        usable = keys_with_calls(adata)
        fix = f"Run `tl.eci` first, or pass one of these as `key`: {listing(usable)}" if usable else "Run `tl.de` first"
        raise ValueError(f"The key {key!r} holds neither studies nor a result that `tl.enrich` can test. {fix}.")
    if studies is not None and origin.family != "makes studies":
        raise ValueError(
            f'A result of `{origin.function}` has its own studies. Leave out `studies`, or pass `key="de"`.'
        )
    return key, origin


def _with_tests(studies: Sequence[Study]) -> list[Study]:
    """Leave out the signatures."""
    signatures = listing(study.name for study in studies if study.is_signature)
    reason = "a signature has no tests of its genes. `get.similarity` compares signatures."
    tested = [study for study in studies if not study.is_signature]
    if not tested:
        raise ValueError(f"`tl.enrich` cannot use {signatures}: {reason}")
    if len(tested) < len(studies):
        logger.warning("`tl.enrich` skips %s: %s", signatures, reason)
    return tested


def _score_families(
    adata: AnnData, key: str, origin: Method, names: Sequence[str] | None, params: Mapping[str, Any]
) -> Iterator[_Family]:
    joint_claim, needed = None, 1
    if origin.family == "makes studies":
        compared = [Comparison(study.group, [study]) for study in _with_tests(select_studies(adata, names, key))]
    else:
        result = read_result(adata, key, origin.kind)
        compared = source_comparisons(adata, result)
        if (set_claim := origin.set_claim) is None:
            compared = [Comparison(whole.group, [study]) for whole in compared for study in whole.studies]
        else:
            claimed = {**result.params, "alpha": params["alpha"]}
            joint_claim = partial(set_claim, params=claimed)
            needed = claimed.get("min_studies", origin.needs.min_studies)
    check_evidence(compared)
    studies = [study for comparison in compared for study in comparison.studies]
    if assumed := dict.fromkeys(study.name for study in studies if not (study.screen or shows_coexpression(study))):
        logger.warning(
            "Gene sets are assumed to have a correlation of %g or more in %s, without replicates to measure it.",
            params["correlation"],
            listing(assumed),
        )
    for comparison in compared:
        genes = np.flatnonzero(comparison.tested(["log_fc", "pval"]).sum(axis=1) >= needed)
        test = partial(score_sets, comparison, genes, joint_claim, params)
        repeats_study = bool(comparison.dependence.repeats)
        yield _Family(comparison.group, None if joint_claim else comparison.names[0], genes, test, repeats_study)


def _count_families(
    adata: AnnData, key: str, origin: Method, names: Sequence[str] | None, params: Mapping[str, Any]
) -> Iterator[_Family]:
    if origin.family == "makes studies":
        studies, alpha = _with_tests(select_studies(adata, names, key)), params["alpha"]
        table = stack_groups([(study.group, study_table(study)) for study in studies])
        calls = with_calls(table, table["log_fc"]).dropna(subset="log_fc")
    else:
        assert origin.calls is not None
        result, calls = read_result(adata, key, origin.kind), origin.calls(adata, key)
        studies, alpha = remaining_sources(adata, result), result.params["alpha"]
    if params["method"] == "ecea" and "eci" not in calls:
        raise ValueError(
            f'A result of `{origin.function}` has no ECI to rank genes by. Leave out `method`, or pass `method="ora"` '
            "to test its calls."
        )
    check_samples(studies)
    calls = calls.assign(sign=call_signs(calls, alpha)).dropna(subset="pval")
    labels = [column for column in ("group", "study") if column in calls]
    compared = by_group(studies) if studies and "study" not in labels else []
    with_repeats = {comparison.group for comparison in compared if comparison.dependence.repeats}
    for _, part in calls.groupby(labels or np.zeros(len(calls)), sort=False, observed=True, dropna=False):
        part = part.sort_values("gene")  # so that the order of the genes does not reach the random draws
        genes, first = adata.var_names.get_indexer(part["gene"]), part.iloc[0].dropna()
        test = partial(count_sets, part, genes, params=params)
        yield _Family(first.get("group"), first.get("study"), genes, test, first.get("group") in with_repeats)


def _test_families(families: Sequence[_Family], sets: MatchedSets, min_size: int, max_size: int) -> Tables:
    outcomes, skipped = [], []
    for family in families:
        usable = sets.within(family.genes, min_size, max_size)
        logger.info("Testing %d of %d gene sets.", len(usable.names), len(sets.names))
        if not len(usable.names) or (tables := family.test(usable))["table"].empty:
            skipped.append(", ".join(label for label in (family.study, family.group) if label is not None))
            continue
        if family.study is not None:
            for table in tables.values():
                table.insert(0, "study", family.study)
        outcomes.append((family.group, without_calls(tables) if family.repeats_study else tables))
    sizes = f"from {min_size} to {max_size} of the tested genes"
    if not outcomes:
        raise ValueError(f"No gene set has {sizes}. Change `min_size` or `max_size`.")
    if skipped:
        logger.warning("`tl.enrich` skips %s: no set has %s.", listing(skipped), sizes)
    return stack_tables(outcomes)
