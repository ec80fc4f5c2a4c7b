"""Turn features into genes, by rules that never look at a p-value."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks.arguments import check_choice
from .._checks.errors import Argument, InputError
from .._checks.labels import as_label
from .._checks.messages import listing, logger
from .._scale.signs import scale_of

Rule = Literal["sum", "max_mean", "drop"]
_PROBE_SAMPLES = 50


@dataclass(frozen=True)
class GeneMap:
    """How an input's features become genes."""

    genes: pd.Index
    features: np.ndarray
    """The feature that stands for each gene."""
    summed: sparse.csr_matrix | None
    """Features × genes, when duplicates are added up."""

    def apply(self, matrix: Any, study: str, layer: str | None) -> Any:
        """Turn samples × features into samples × genes."""
        if self.summed is not None:
            _refuse_sum_of_logs(study, layer, matrix[:_PROBE_SAMPLES])
            return matrix @ self.summed
        return matrix if len(self.features) == matrix.shape[1] else matrix[:, self.features]


def check_inputs(argument: str, named: Iterable[str], inputs: Collection[str]) -> None:
    """Refuse an argument that names something other than the inputs."""
    if unknown := [name for name in named if name not in inputs]:
        text = "{argument} names {unknown}, but the inputs are {inputs}."
        raise InputError(text, argument=Argument(argument), unknown=listing(unknown), inputs=listing(inputs))


def rules_by_input(duplicates: Rule | Mapping[str, Rule] | None, inputs: Sequence[str]) -> dict[str, Rule | None]:
    """Give each input its rule for duplicates."""
    given = duplicates if isinstance(duplicates, Mapping) else dict.fromkeys(inputs, duplicates)
    rules: dict[str, Rule | None] = {as_label(name): rule for name, rule in given.items()}
    check_inputs("duplicates", rules, inputs)
    for rule in rules.values():
        check_choice("duplicates", rule, (None, *get_args(Rule)))
    return {name: rules.get(name) for name in inputs}


def _refuse_sum_of_logs(study: str, layer: str | None, some_samples: Any) -> None:
    """Refuse to add up the duplicates of a matrix whose values do not add."""
    values = np.asarray(some_samples.toarray() if sparse.issparse(some_samples) else some_samples, float).T
    if not np.isnan(values).all() and scale_of(values) == "log":
        where, other_fix = ("`X`", "") if layer is None else (f"The layer {layer!r}", ", or delete that layer")
        raise InputError(
            "{where} of {study!r} holds logs or proportions, whose duplicates cannot be summed. Combine the counts "
            'alone and take logs afterwards, or pass {@duplicates:"max_mean"} for it{other_fix}.',
            where=where,
            study=study,
            other_fix=other_fix,
        )


def map_genes(study: str, names: pd.Series, rule: str | None, means: np.ndarray | None = None) -> GeneMap:
    """Apply the user's rule to duplicate names. `means` are the features' mean values, for `"max_mean"`."""
    named, n_features = names.reset_index(drop=True).dropna(), len(names)
    repeated = named.duplicated(keep=False)
    if repeated.any():
        examples = named[repeated].unique()
        if rule is None:
            raise InputError(
                '{study!r} has {n_examples} duplicate gene names: {examples}. Pass {@duplicates:"sum"} to add up '
                'counts, {@duplicates:"max_mean"} to keep the feature with the highest mean, or {@duplicates:"drop"} '
                "to leave them out.",
                study=study,
                n_examples=len(examples),
                examples=listing(examples, 5),
            )
        logger.info("Applying `duplicates=%r` to %d genes of %r.", rule, len(examples), study)
    if rule == "drop":
        kept = named[~repeated]
    elif means is not None:
        kept = named.iloc[np.argsort(-means[named.index], kind="stable")].drop_duplicates().sort_index()
    else:
        kept = named.drop_duplicates()
    genes, summed = pd.Index(kept.to_numpy()), None
    if rule == "sum" and repeated.any():
        ones = np.ones(len(named), np.int64)
        summed = sparse.csr_matrix((ones, (named.index, genes.get_indexer(named))), (n_features, len(genes)))
    return GeneMap(genes, kept.index.to_numpy(), summed)
