"""Models in formulaic's language."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from .._checks.errors import InputError, Message, UnfitStudyError
from .._checks.labels import as_label
from .._checks.messages import listing

MAX_COLUMNS = 200
# A name in backticks or in Q("…"), or a word that is neither a function nor a keyword argument. Other text is skipped.
_NAME = re.compile(r"""`([^`]+)`|Q\(["'](.+?)["']\)|["'][^"']*["']|(\w+)\b(?!\(|=[^=])""")


class Formula:
    """A formula whose variables are columns of `obs`. formulaic evaluates it as Python."""

    def __init__(self, text: Any, obs: pd.DataFrame) -> None:
        import formulaic  # slow to import

        if not isinstance(text, str) or text.partition("~")[0].strip() not in ("", text.strip()) or "|" in text:
            raise InputError(
                '{@formula} must be the right-hand side of a model, such as "~ genotype * treatment"; got {text!r}. '
                "For a random effect, pass `donor=`.",
                text=text,
            )
        self.text, self._columns = text, obs.columns
        with self.explaining_errors():
            self.parsed = formulaic.Formula(text)
        self.variables = [column for column in obs if any(column in self.variables_of(term) for term in self.parsed)]

    def variables_of(self, term: Any) -> set[str]:
        """Name the columns of `obs` in a term."""
        return {name for factor in term.factors for name in self._names_in(factor.expr)}

    def transforms(self, column: str) -> bool:
        """Whether the column is the argument of a function, such as a spline."""
        expressions = {factor.expr for term in self.parsed for factor in term.factors} - {column}
        return any(column in self._names_in(expression) for expression in expressions)

    def _names_in(self, expression: str) -> set[str]:
        # formulaic's own list of variables lacks the arguments of `poly` and its like.
        names = [expression] if expression in self._columns else map("".join, _NAME.findall(expression))
        return {name for name in names if name in self._columns}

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

    def __init__(self, formula: Formula, obs: pd.DataFrame, label: str) -> None:
        self.formula, self._label = formula, label
        self.data = pd.DataFrame({name: _typed(obs[name]) for name in formula.variables}, index=obs.index)
        sizes = {name: len(factor.cat.categories) for name, factor in self.data.select_dtypes("category").items()}
        for term in formula.parsed:
            self._refuse_many(prod(sizes.get(name, 1) for name in formula.variables_of(term)))
        with formula.explaining_errors(), np.errstate(all="ignore"):
            matrix = formula.parsed.get_model_matrix(self.data, output="numpy", na_action="ignore", context={})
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
            return np.asarray(self._spec.get_model_matrix(changed, context={}), float)

    def contrast(self, weights: Mapping[str, float], *, optional: bool) -> np.ndarray:
        """Turn weights by the coefficients' names into a weight per column."""
        unknown = [name for name in weights if name not in self.names]
        if unknown or not weights:
            problem = f"has no coefficient {listing(unknown)}" if unknown else Message("needs a {@contrast} to test")
            error = UnfitStudyError if optional else InputError
            template = "In {label}, the formula {problem}. Its coefficients are: {names}."
            raise error(template, label=self._label, problem=problem, names=listing(self.names, 60))
        return np.array([weights.get(name, 0.0) for name in self.names], float)

    def tested_variables(self, contrasts: np.ndarray) -> list[str]:
        """Name the variables that the contrasts involve, with those that interact with them."""
        terms = {term: self.formula.variables_of(term) for term in self._spec.term_indices}
        tested = {
            name for term, at in self._spec.term_indices.items() if contrasts[:, at].any() for name in terms[term]
        }
        tested |= {name for names in terms.values() if names & tested for name in names}
        return [name for name in self.formula.variables if name in tested]

    def _refuse_many(self, n_columns: int) -> None:
        if n_columns > MAX_COLUMNS:
            raise InputError(
                "In {_label}, the formula needs more than {limit} columns. Pass a label with many levels as {@block}, "
                "and store numbers as numbers. For many treatments, name the {@control} without a formula.",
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
