"""Check a formula's text before formulaic works on it: how far it expands, and which Python it would run."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from .._checks.errors import InputError

MAX_CHARACTERS, MAX_PRODUCTS, MAX_POWER = 5_000, 20_000, 20
_SPLINES = {"bs", "cr", "cs", "cc", "poly"}
# Formulaic has the other functions itself.
CONTEXT = {"sqrt": np.sqrt, "log1p": np.log1p}
_MATHS = {"log", "log2", "log10", "exp", "exp2", *CONTEXT}
_OF_NUMPY = _MATHS | {"square", "abs", "sin", "cos", "arcsinh", "round", "floor", "ceil", "pi"}
_OF_NUMPY |= {"minimum", "maximum", "clip", "where", "mean", "median", "std"}
_CODINGS = {"treatment", "sum", "helmert", "diff", "poly"}
_FUNCTIONS = {"C", "I", "center", "scale", "standardize", "exp10", "contr.SAS", *_SPLINES, *_MATHS}
_FUNCTIONS |= {f"np.{name}" for name in _OF_NUMPY}
_FUNCTIONS |= {spelling for name in _CODINGS for spelling in (f"contr.{name}", name.title())}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)
# A name in backticks or in Q("…"), or else a string, which stays as it is.
_QUOTED = re.compile(r"""`([^`]*)`|\bQ\(\s*(?:"([^"]*)"|'([^']*)')\s*\)|"[^"]*"|'[^']*'""")


def refuse_long_expansion(text: str) -> None:
    """Refuse a formula that takes too many steps to multiply out."""
    from formulaic.parser import DefaultFormulaParser

    def n_products(node: Any) -> int:
        if not hasattr(node, "operator"):
            return 1
        sizes = [n_products(argument) for argument in node.args]
        if node.operator.symbol in ("**", "^"):
            power = getattr(node.args[1], "token", "")
            size = sizes[0] ** int(power) if power.isdecimal() and int(power) <= MAX_POWER else MAX_PRODUCTS + 1
        elif node.operator.symbol in ("+", "-", "~"):
            size = sum(sizes)
        else:
            size = prod(sizes) + (node.operator.symbol != ":") * sum(sizes)
        if size > MAX_PRODUCTS:
            raise OverflowError
        return size

    try:
        if len(text) > MAX_CHARACTERS:
            raise OverflowError
        n_products(DefaultFormulaParser().get_ast(text))
    except (OverflowError, RecursionError):
        raise InputError(
            "The formula has too many terms to multiply out. Write only the interactions that you need: `(a + b + c)"
            "**2` gives those of two columns, and `I(x**2)` a square."
        ) from None


@dataclass(frozen=True)
class Expression:
    """A factor of a formula: a column of `obs`, or the usual transforms of some."""

    tree: ast.expr
    columns: Mapping[str, str]
    """By the names that they have in the tree."""

    @classmethod
    def of(cls, factor: Any, columns: pd.Index) -> "Expression":
        """Read one of formulaic's factors, and refuse any other Python."""
        text = factor.expr
        if factor.eval_method.value != "python":
            return cls(ast.Name("column"), {"column": text} if text in columns else {})
        names: dict[str, str] = {}

        def plain(quoted: re.Match[str]) -> str:
            if quoted.lastindex is None:
                return quoted[0]
            if (name := quoted[quoted.lastindex]) not in columns:
                raise SyntaxError(f"There is no column {name!r}.")
            return names.setdefault(name, f"_quoted_{len(names)}_")

        code = _QUOTED.sub(plain, text)
        # These could make formulaic see other strings in the text than we do.
        if re.search(r"[`\\]|'''|\"\"\"", code):
            raise _not_allowed(text)
        tree = ast.parse(code.strip(), mode="eval").body
        known = {str(name): name for name in columns} | {alias: name for name, alias in names.items()}
        used: dict[str, str] = {}
        _check(tree, known, used, is_argument=False)
        return cls(tree, used)

    @property
    def factor_column(self) -> str | None:
        """The column that `C()` makes a factor of."""
        inner = self._inside_c
        return self.columns.get(inner.id) if isinstance(inner, ast.Name) else None

    def n_levels(self, data: pd.DataFrame) -> int:
        """Count the levels of a factor without building its columns; 0 for numbers."""
        from formulaic.transforms import TRANSFORMS

        if (inner := self._inside_c) is None:
            columns = [] if _has(self.tree, ast.Compare) else [data[name] for name in self.columns.values()]
            return max((len(column.cat.categories) for column in columns if column.dtype == "category"), default=0)
        scope = {**TRANSFORMS, **CONTEXT, **{alias: data[name] for alias, name in self.columns.items()}}
        # The tree has been checked.
        values = eval(compile(ast.Expression(inner), "<formula>", "eval"), {"__builtins__": {}}, scope)
        return len(pd.Categorical(values).categories)

    @property
    def n_columns(self) -> float:
        """The width of its splines and polynomials; 1 without any."""
        calls = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        return prod(_width(call) for call in calls if ast.unparse(call.func) in _SPLINES)

    @property
    def _inside_c(self) -> ast.expr | None:
        tree = self.tree
        return tree.args[0] if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and tree.args else None


def _check(node: ast.expr, known: Mapping[str, str], used: dict[str, str], *, is_argument: bool) -> bool:
    """Check an expression and note its columns. Return whether it has any.

    Text and lists may only be arguments, and a power needs a column or plain numbers, so nothing can grow huge.
    """

    def check(*nodes: ast.expr, is_argument: bool = False) -> bool:
        return sum(_check(part, known, used, is_argument=is_argument) for part in nodes) > 0

    match node:
        case ast.Name(name) if name in known:
            used[name] = known[name]
            return True
        case ast.Name() | ast.Attribute() if ast.unparse(node) in _FUNCTIONS:
            return False
        case ast.Name(name):
            raise SyntaxError(f"There is no column {name!r}.")
        case ast.Constant(value) if is_argument or isinstance(value, int | float):
            return False
        case ast.List(items) | ast.Tuple(items) if is_argument:
            check(*items, is_argument=True)
            return False
        case ast.UnaryOp(_, operand):
            return check(operand)
        case ast.Compare(left, _, others):
            return check(left, *others, is_argument=True)
        case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):
            if (has_column := check(left, right)) or not isinstance(operator, ast.Pow):
                return has_column
            if isinstance(left, ast.Constant) and abs(_number(right)) <= MAX_POWER:
                return False
        case ast.Call(function, arguments, keywords) if ast.unparse(function) in _FUNCTIONS:
            name, values = ast.unparse(function), [*arguments, *(keyword.value for keyword in keywords)]
            # `I` hands its argument on as it is.
            has_column = check(*values, is_argument=name != "I")
            if all(keyword.arg for keyword in keywords) and not any(map(_is_factor, values)):
                return has_column
    raise _not_allowed(ast.unparse(node))


def _is_factor(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Call) and ast.unparse(part.func) == "C" for part in ast.walk(node))


def _has(tree: ast.expr, kind: type) -> bool:
    return any(isinstance(node, kind) for node in ast.walk(tree))


def _number(node: ast.expr) -> float:
    """Read a number as it is written. Anything else could be any size."""
    match node:
        case ast.UnaryOp(_, operand):
            return _number(operand)
        case ast.Constant(value):
            return value if isinstance(value, int | float) else 0
    return float("inf")


def _width(call: ast.Call) -> float:
    names = ("degree",) if ast.unparse(call.func) == "poly" else ("df", "knots", "degree")
    given = dict(zip(names, call.args[1:], strict=False)) | {keyword.arg: keyword.value for keyword in call.keywords}
    return max([1, *(_number(given[name]) for name in ("df", "degree") if name in given)])


def _not_allowed(code: str) -> InputError:
    return InputError(
        "A formula cannot hold {code!r}. It takes columns, arithmetic, comparisons, and the transforms `C`, `I`, "
        "`log`, `log2`, `log10`, `log1p`, `exp`, `sqrt`, `center`, `scale`, `poly`, `bs` and `cr`. R's `factor`, `ns` "
        "and `^` are `C`, `cr` and `**` here. Put anything else into a column of {@obs}.",
        code=code,
    )
