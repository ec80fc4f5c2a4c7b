"""Models in formulaic's language."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from .._checks.errors import InputError, UnfitStudyError
from .._checks.labels import as_label
from .._checks.messages import listing
from .arithmetic import UnknownNameError, read_contrast
from .expressions import CONTEXT, Expression, refuse_long_expansion
from .variables import model_variables

MAX_COLUMNS = 200


class Formula:
    """A formula whose variables are columns of `obs`."""

    def __init__(self, text: Any, obs: pd.DataFrame) -> None:
        import formulaic  # slow to import

        if not isinstance(text, str) or text.partition("~")[0].strip() not in ("", text.strip()) or "|" in text:
            raise InputError(
                '{@formula} must be the right-hand side of a model, such as "~ genotype * treatment"; got {text!r}. '
                "For a random effect, pass {@donor=}.",
                text=text,
            )
        self.text, self._columns = text, obs.columns
        with self.explaining_errors():
            refuse_long_expansion(text)
            self.parsed = formulaic.Formula(text)
            factors = {factor.expr: factor for term in self.parsed for factor in term.factors}
            self.expressions = {code: Expression.of(factor, obs.columns) for code, factor in factors.items()}
        used = {name for expression in self.expressions.values() for name in expression.columns.values()}
        self.variables = [column for column in obs if column in used]

    def variables_of(self, term: Any) -> set[str]:
        """Name the columns of `obs` in a term."""
        return {name for factor in term.factors for name in self.expressions[factor.expr].columns.values()}

    def transforms(self, column: str) -> bool:
        """Whether the column is the argument of a function, such as a spline."""
        return any(column in part.columns.values() for code, part in self.expressions.items() if code != column)

    def role(self, column: str) -> str:
        """Say how `model_variables` is to read a column: as labels in `C()`, and as it is in other functions."""
        if any(expression.factor_column == column for expression in self.expressions.values()):
            return "factor"
        return "transform" if self.transforms(column) else "formula"

    def with_interacting(self, variables: set[str]) -> list[str]:
        """Add the variables that share a term with some."""
        terms = [names for names in map(self.variables_of, self.parsed) if names & variables]
        return [name for name in self.variables if any(name in names for names in terms)]

    def factor_levels(self, obs: pd.DataFrame, coefficients: Iterable[str]) -> dict[str, pd.Index]:
        """List the levels of the factors on which the meaning of some coefficients depends."""
        named = {name for coefficient in coefficients for name in self.variables if name in str(coefficient)}
        roles = {name: self.role(name) for name in self.with_interacting(named)}
        obs, _ = model_variables(obs, roles)
        columns = {name: _typed(obs[name].dropna()) for name in roles}
        factors = [name for name, column in columns.items() if column.dtype == "category" or roles[name] == "factor"]
        return {name: columns[name].astype("category").cat.categories for name in factors}

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn formulaic's errors into ours."""
        from formulaic.errors import FormulaicError

        try:
            yield
        except (FormulaicError, SyntaxError) as error:
            raise InputError(
                "The formula {text!r} cannot be built: {value} Put a name with spaces or signs in backticks. R's "
                "`factor`, `ns` and `^` are `C`, `cr` and `**` here. The columns of {@obs} are: {names}.",
                text=self.text,
                value=str(error).splitlines()[0],
                names=listing(self._columns, 30),
            ) from None


class ModelMatrix:
    """A formula's columns for some samples."""

    def __init__(
        self, formula: Formula, obs: pd.DataFrame, label: str, levels: Mapping[str, pd.Index] | None = None
    ) -> None:
        """Build the columns, also for those of a factor's `levels` that have no sample here."""
        self.formula, self._label = formula, label
        self.data = pd.DataFrame({name: _typed(obs[name]) for name in formula.variables}, index=obs.index)
        self.absent: list[str] = []
        for name, of_call in (levels or {}).items():
            if self.data[name].isin(of_call).all() and len(absent := of_call[~of_call.isin(self.data[name])]):
                self.absent.extend(map(as_label, absent))
                self.data[name] = pd.Categorical(self.data[name].astype(object), of_call)
        with formula.explaining_errors(), np.errstate(all="ignore"):
            self._check_size()
            matrix = formula.parsed.get_model_matrix(self.data, output="numpy", na_action="ignore", context=CONTEXT)
        self._spec, self.columns = matrix.model_spec, np.asarray(matrix, float)
        self.names = list(self._spec.column_names)
        self._refuse_many(len(self.names))
        if (bad := ~np.isfinite(self.columns)).any():
            raise ValueError(
                f"In {label}, the formula's {listing(np.array(self.names)[bad.any(axis=0)], 3)} is not finite for "
                f"{listing(obs.index[bad.any(axis=1)], 4)}, as the log of 0 is not. Change the formula."
            )

    def with_value(self, column: str, value: Any) -> np.ndarray:
        """Return the columns that the samples would have with another value of one variable."""
        changed = self.data.copy()
        changed[column] = pd.Series(value, changed.index, changed[column].dtype)
        with self.formula.explaining_errors():
            return np.asarray(self._spec.get_model_matrix(changed, context=CONTEXT), float)

    def contrast(self, given: str | Mapping[str, float], *, optional: bool) -> np.ndarray:
        """Turn arithmetic on the coefficients, or weights by their names, into a weight per column."""
        refusal = UnfitStudyError if optional else InputError
        if not given:
            template = "In {label}, the formula needs a {@contrast} to test. Its coefficients are: {names}."
            raise refusal(template, label=self._label, names=listing(self.names, 60))
        try:
            weights = read_contrast(given, self.names, of_labels=False)
        except UnknownNameError as error:
            template = (
                "{problem} That is in {label}. For arithmetic on the labels of a column, name it as {@condition}."
            )
            raise refusal(template, problem=error.message, label=self._label) from None
        return np.array([weights.get(name, 0.0) for name in self.names], float)

    def tested_variables(self, contrasts: np.ndarray) -> list[str]:
        """Name the variables that the contrasts involve, with those that interact with them."""
        terms = {term: self.formula.variables_of(term) for term in self._spec.term_indices}
        tested = {
            name for term, at in self._spec.term_indices.items() if contrasts[:, at].any() for name in terms[term]
        }
        return self.formula.with_interacting(tested)

    def _check_size(self) -> None:
        """Refuse too many columns before any is built."""
        expressions = self.formula.expressions
        for expression in expressions.values():
            self._refuse_many(expression.n_columns)
        levels = {code: expression.n_levels(self.data) for code, expression in expressions.items()}
        least = 0.0
        for term in self.formula.parsed:
            width = prod(expressions[factor.expr].n_columns for factor in term.factors)
            sizes = [max(levels[factor.expr], 2) for factor in term.factors if levels[factor.expr]]
            self._refuse_many(width * prod(sizes))
            least += width * prod(size - 1 for size in sizes)
        self._refuse_many(least)

    def _refuse_many(self, n_columns: float) -> None:
        if n_columns > MAX_COLUMNS:
            raise InputError(
                "In {_label}, the formula needs more than {limit} columns. Pass a label with many levels as {@block}, "
                "store numbers as numbers, and give a spline a small number as its `df`. For many treatments, name the "
                "{@control} without a formula.",
                _label=self._label,
                limit=MAX_COLUMNS,
            )


def _typed(column: pd.Series) -> pd.Series:
    """Keep numbers, and make everything else a factor of the levels that occur."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    if column.dtype.kind in "iufb":
        return column.astype(float)
    return column.map(as_label).astype(object).astype("category")
