"""Turn a genes × signatures table of z scores or predictions into studies."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.errors import InputError
from .._checks.labels import as_label, labels_in
from .._checks.messages import listing, logger
from .._store.columns import Columns
from .._store.records import DE_COLUMNS, SIGNATURE, Study
from ..io._table.find import find_genes
from ..io._table.headings import NUMBERS, PVALUES, is_identifier, is_row_names, simplify
from ..io._table.raw import from_frame
from ._duplicates import map_genes

_MEANINGS = {name: meaning for meaning, names in NUMBERS.items() for name in names}
_OF_TESTS = (*PVALUES, "padj", "se", "ci_low")
# Changes go both ways, unlike expression, p-values and standard errors. Of many signatures, a few may not.
_RARER_SIGN, _SIGNED_COLUMNS = 0.1, 0.9
# Logs of expression can have both signs too. But they are large, and the genes' means make up most of their variance.
_LARGE, _SHARE_OF_MEANS = 2, 0.8
# Genes × signatures. Storing more would take over 3 GB.
_MOST_VALUES, _MOST_SIGNATURES = 20_000_000, 10_000


@dataclass(frozen=True)
class Signatures:
    """One input's signatures."""

    names: list[str]
    features: pd.Series
    values: np.ndarray
    """Features × signatures."""

    @classmethod
    def find(cls, name: str, frame: pd.DataFrame, gene_symbols: str | None) -> "Signatures | None":
        """Read a table if it holds nothing but changes, and is thus neither one of results nor one of samples."""
        is_label, values = _split(frame)
        if _objection(frame.columns, is_label, values):
            return None
        labels = frame.iloc[:, is_label]
        names = [_joined(column) for column in frame.columns[~is_label]]
        _check_values(name, names, values, labels)
        if gene_symbols in labels:
            return cls(names, labels[gene_symbols], values)
        table = from_frame(labels)
        try:
            return cls(names, table.cells[find_genes(table, set())], values)
        except InputError:
            raise InputError(
                "{name!r} is a table of signatures, but nothing in it names the genes. Put their names into its index, "
                "or into a column `gene`.",
                name=name,
            ) from None

    def by_gene(self, name: str, genes: pd.Series, rule: str | None) -> pd.DataFrame:
        """Return genes × signatures."""
        if rule != "drop" and len(repeated := genes[genes.notna() & genes.duplicated()].unique()):
            raise InputError(
                "The signatures of {name!r} have several rows for {genes}. Keep one row per gene, or leave those genes "
                'out with {@duplicates:"drop"}.',
                name=name,
                genes=listing(repeated, 3),
            )
        gene_map = map_genes(name, genes, rule)
        return pd.DataFrame(self.values[gene_map.features], gene_map.genes, self.names)


def signature_studies(
    tables: Mapping[str, pd.DataFrame], others: Mapping[str, AnnData | pd.DataFrame], genes: pd.Index
) -> list[Study]:
    """Make a study of each column. If one's name is in use, those of its table get the input's name in front."""
    n_signatures = sum(table.shape[1] for table in tables.values())
    if n_signatures > _MOST_SIGNATURES or n_signatures * len(genes) > _MOST_VALUES:
        raise InputError(
            "{n:,} signatures of {n_genes:,} genes are too many: the limits are {most:,} signatures and {values:,} "
            'values. Combine them in parts, or keep only the genes that all inputs have with {@join:"inner"}.',
            n=n_signatures,
            n_genes=len(genes),
            most=_MOST_SIGNATURES,
            values=_MOST_VALUES,
        )
    uses = Counter(column for table in tables.values() for column in table.columns)
    # `tl.de` names its studies by these.
    uses.update(_names_in(others))
    studies, unknown = [], np.full(len(genes), np.nan)
    for name, table in tables.items():
        prefix = f"{name}: " * any(uses[column] > 1 for column in table.columns)
        logger.info("%r holds %s signatures: %s.", name, f"{table.shape[1]:,}", listing(prefix + table.columns, 3))
        for column, values in zip(table.columns, table.reindex(genes).to_numpy().T, strict=True):
            statistics = Columns(dict.fromkeys(DE_COLUMNS, unknown) | {"log_fc": values})
            studies.append(Study(prefix + column, None, statistics, "table", extras={"tool": SIGNATURE}))
    return studies


def explain_if_meant_as_signatures(name: str, frame: pd.DataFrame) -> None:
    """Of a table that cannot be read, say why it holds no signatures, unless it was clearly not meant to."""
    is_label, values = _split(frame)
    has_tests = any(_MEANINGS.get(key) in _OF_TESTS or "pval" in key for key in map(simplify, frame.columns))
    is_expression = (values > 0).any() and not (values < 0).any()
    if values.size and not is_expression and (not has_tests or not _one_sided(values).any()):
        raise InputError(
            "{name!r} is not read as signatures, since {objection} If it is a table of results, its raw p-values are "
            "missing: export them, or name their column with {@columns:{{'pval': ...}}} in {@io.read_de}. If it is a "
            "matrix of genes and samples, read it with {@io.read_matrix}.",
            name=name,
            objection=_objection(frame.columns, is_label, values),
        ) from None


def _split(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return which columns are labels, and the values of the others."""
    is_label = np.array([_is_label(simplify(column), dtype.kind) for column, dtype in frame.dtypes.items()], bool)
    return is_label, frame.iloc[:, ~is_label].to_numpy(float, na_value=np.nan)


def _objection(columns: pd.Index, is_label: np.ndarray, values: np.ndarray) -> str | None:
    """Name the rule for signatures that a table fails, and the fix."""
    names, keys = np.array([_joined(column) for column in columns], object), [simplify(column) for column in columns]
    is_statistic = np.array([key in _MEANINGS for key in keys], bool)
    # Two of one meaning, such as t and z, are not the parts of one result.
    if len({_MEANINGS[key] for key in keys if key in _MEANINGS}) > 1:
        return (
            f"the columns {listing(names[is_statistic], 5)} are named like the statistics of one test. If each is a "
            "signature, rename them, or keep one."
        )
    if (is_text := is_statistic & is_label).any():
        return f"the column {listing(names[is_text], 1)} holds text. Make it numeric, with NaN for gaps."
    is_one_sided, n_filled = _one_sided(values), (np.abs(values) > 0).any(axis=0).sum()
    if not n_filled:
        return "it has no number other than 0."
    if (n_filled - is_one_sided.sum()) / n_filled < _SIGNED_COLUMNS:
        first = values[:, is_one_sided.argmax()]
        return (
            f"a signature needs a tenth or more of its values on each side of 0, which fails in "
            f"{listing(names[~is_label][is_one_sided], 3)} ({(first > 0).sum():,} above and {(first < 0).sum():,} below"
            f"{' in the first' * bool(is_one_sided.sum() > 1)}). If these are changes, subtract each column's median; "
            "otherwise leave them out."
        )
    if _are_log_expression(values):
        return (
            "its values are large and nearly the same in all columns, as logs of expression are. If they are changes, "
            "divide each column by its standard deviation."
        )
    return None


def _is_label(key: str, kind: str) -> bool:
    return kind not in "iuf" or (kind != "f" and (is_identifier(key) or is_row_names(key)))


def _joined(column: object) -> str:
    return " ".join(map(as_label, column)) if isinstance(column, tuple) else as_label(column)


def _one_sided(values: np.ndarray) -> np.ndarray:
    n_up, n_down = (values > 0).sum(axis=0), (values < 0).sum(axis=0)
    return np.minimum(n_up, n_down) < _RARER_SIGN * (n_up + n_down)


def _are_log_expression(values: np.ndarray) -> bool:
    whole = values[np.isfinite(values).all(axis=1)]
    if len(whole) < 2 or whole.shape[1] < 4 or np.mean(np.abs(whole) > _LARGE) < 0.5:
        return False
    return bool(whole.mean(axis=1).var() > _SHARE_OF_MEANS * whole.var())


def _check_values(name: str, names: list[str], values: np.ndarray, labels: pd.DataFrame) -> None:
    if repeated := [column for column, n in Counter(names).items() if n > 1]:
        raise ValueError(f"{name!r} has several signatures called {listing(repeated, 3)}. Give each its own name.")
    for problem, is_wrong in (
        ("infinite values", np.isinf(values).any(axis=0)),
        ("no values", np.isnan(values).all(axis=0)),
    ):
        if is_wrong.any():
            wrong = listing(np.array(names)[is_wrong], 3)
            raise ValueError(f"The signatures {wrong} of {name!r} have {problem}. Correct them, or leave them out.")
    for column, cells in labels.items():
        if (pd.to_numeric(cells.astype(object), errors="coerce") < 0).any():
            raise ValueError(
                f"The signature {column!r} of {name!r} has text among its numbers. Make it numeric, with NaN for gaps."
            )


def _names_in(inputs: Mapping[str, AnnData | pd.DataFrame]) -> Collection[str]:
    sheets = [data.obs for data in inputs.values() if isinstance(data, AnnData)]
    return {*inputs, *(label for obs in sheets for _, column in obs.items() for label in labels_in(column))}
