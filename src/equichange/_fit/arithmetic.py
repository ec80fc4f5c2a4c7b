"""Read a contrast that is written as arithmetic on names, such as `(a + b)/2 - c`. The text is never evaluated.

A name may hold any character, so the text cannot be cut into words beforehand. Every way to read it is followed, and
just one of them must be a contrast.
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from math import isfinite
from typing import Any

import numpy as np

from .._checks.errors import InputError
from .._checks.labels import as_label, as_list
from .._checks.messages import listing
from .expressions import MAX_CHARACTERS

MAX_DEPTH, _MAX_READINGS = 20, 32
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_QUOTED, _SPACES = re.compile("`([^`]*)`"), re.compile(r"\s*")
_WORD = re.compile(r"[^\s()+*/]+?(?=[\s()+*/]|-\s|$)")
# With the minus sign and the dash that word processors put in.
_SIGNS = {"+": 1.0, "-": -1.0, "\u2212": -1.0, "\u2013": -1.0}
_ROUNDING = 1e-9

Weights = tuple[tuple[str, float], ...]
# A number, names with their weights, or `None` for what is neither, such as the product of two names.
Value = float | Weights | None
# Where a part of the text can end, with what it then stands for.
Readings = set[tuple[int, Value]]


class UnknownNameError(InputError):
    """A contrast holds something that is none of the names."""


def named_contrasts(contrast: Any) -> dict[str, str | Mapping[str, float]]:
    """Give each contrast its name. Without one, an empty contrast makes the fit list the coefficients."""
    if contrast is None:
        return {"contrast": {}}
    named = contrast
    if isinstance(contrast, str | list | tuple) and all(isinstance(text, str) for text in as_list(contrast)):
        named = {text: text for text in as_list(contrast)}
    if isinstance(named, Mapping) and named and all(map(_is_contrast, named.values())):
        return {as_label(name): terms for name, terms in named.items()}
    raise InputError(
        '{@contrast} must map each study\'s name to a text such as "b - a", or to weights, which are not all 0: '
        '{{"b against a": {{"b": 1, "a": -1}}}}. Got {contrast!r}.',
        contrast=contrast,
    )


def contrast_texts(contrast: Any) -> dict[str, str]:
    """Return each contrast as text, by its name."""
    given = named_contrasts(contrast)
    return {name: terms if isinstance(terms, str) else spelled(terms) for name, terms in given.items()}


def _is_contrast(terms: Any) -> bool:
    if not isinstance(terms, Mapping):
        return isinstance(terms, str)
    array = np.array(list(terms.values()))
    return array.dtype.kind in "iuf" and bool(np.isfinite(array).all() and array.any())


def read_contrast(contrast: str | Mapping[str, float], names: Collection[str], *, of_labels: bool) -> dict[str, float]:
    """Return the weights by name. Those of labels must add up to 0, unlike those of a formula's coefficients."""
    noun = "label" if of_labels else "coefficient"
    if not isinstance(contrast, str):
        found = {tuple((as_label(name), float(weight)) for name, weight in contrast.items())}
    elif not of_labels and contrast in names:
        found = {((contrast, 1.0),)}
    else:
        found = _Reader(contrast, names, noun).weighted_sums()
    readings = [{name: weight for name, weight in reading if weight} for reading in sorted(found)]
    if unknown := [name for reading in readings for name in reading if name not in names]:
        raise _unknown(listing(unknown), contrast, names, noun)
    if not (readings := [reading for reading in readings if reading]):
        raise InputError(
            "The contrast {text!r} compares nothing: its {noun}s cancel. Check its signs.", text=contrast, noun=noun
        )
    if not (balanced := [reading for reading in readings if not of_labels or _is_balanced(reading)]):
        raise InputError(
            "The weights of the contrast {text!r} add up to {total:.10g}, so it would test the level of expression and "
            "not a change. Make them add up to 0, as in `a - b` or `(a + b)/2 - c`.",
            text=contrast,
            total=sum(readings[0].values()),
        )
    if len(spellings := dict.fromkeys(map(spelled, balanced))) > 1:
        first, second, *_ = spellings
        raise _ambiguous(contrast, noun, f"as {first} or as {second}")
    return balanced[0]


def spelled(weights: Mapping[str, float]) -> str:
    """Write weights as a text that can be read in just one way."""
    terms = (
        f"{'-' if weight < 0 else '+'} {f'{abs(weight):.10g}*'.removeprefix('1*')}`{name}`"
        for name, weight in sorted(weights.items(), key=lambda item: item[1] < 0)
    )
    return " ".join(terms).removeprefix("+ ")


class _Reader:
    """Each rule takes a position in the text, and returns all readings that start there."""

    def __init__(self, text: str, names: Collection[str], noun: str) -> None:
        self.text, self.names, self.noun = text, dict.fromkeys(names), noun
        self._lengths = {len(name) for name in names if name}
        self._operand = cache(self._read_operand)
        # How far any reading came, to say what is wrong if none ends well.
        self._last_start = self._last_end = 0

    def weighted_sums(self) -> set[Weights]:
        """Return each reading of the whole text that is a weighted sum of names."""
        if len(self.text) > MAX_CHARACTERS:
            raise InputError(
                "A contrast may have {limit:,} characters. Pass a longer one as a mapping from each {noun} to its "
                "weight.",
                limit=MAX_CHARACTERS,
                noun=self.noun,
            )
        values = {value for end, value in self._sum(self._skip(0), 0) if end == len(self.text)}
        if sums := {value for value in values if isinstance(value, tuple)}:
            return sums
        if not values and (word := _WORD.match(self.text, self._last_start)) and word.end() > self._last_end:
            raise _unknown(repr(word[0].strip("`")), self.text, self.names, self.noun)
        rest = self.text[max(self._last_start, self._last_end) :]
        raise InputError(
            "The contrast {text!r} {problem}. It may add and subtract {noun}s, multiply or divide them by numbers, and "
            "use brackets, as in `(a + b)/2 - c`. The {noun}s are: {names}.",
            text=self.text,
            problem=f"is no weighted sum of {self.noun}s"
            if values
            else (f"cannot be read from {rest[:30]!r} on" if rest else "ends too early"),
            noun=self.noun,
            names=listing(self.names, 60),
        )

    def _sum(self, start: int, depth: int) -> Readings:
        firsts = self._product(start, depth)
        # Only here may a name have a sign, or `CD4+ - a` could be `CD4 + (-a)`.
        if sign := _SIGNS.get(self.text[start : start + 1]):
            firsts |= {(end, _times(value, sign)) for end, value in self._product(self._skip(start + 1), depth)}
        return self._chain(firsts, _SIGNS, lambda at: self._product(at, depth))

    def _product(self, start: int, depth: int) -> Readings:
        return self._chain(self._operand(start, depth), ("*", "/"), lambda at: self._operand(at, depth))

    def _chain(self, firsts: Readings, operators: Collection[str], operand: Callable[[int], Readings]) -> Readings:
        """Continue some readings with any number of operators and operands, from left to right."""
        found: Readings = set()
        waiting: dict[int, set[Value]] = {}
        for end, value in firsts:
            waiting.setdefault(end, set()).add(value)
        while waiting:
            values = waiting.pop(at := min(waiting))
            if len(values) > _MAX_READINGS or len(waiting) > _MAX_READINGS:
                raise _ambiguous(self.text, self.noun, "in many ways")
            if (operator := self.text[at : at + 1]) in operators:
                for end, right in operand(self._skip(at + 1)):
                    waiting.setdefault(end, set()).update(_apply(left, operator, right) for left in values)
            else:
                found.update((at, value) for value in values)
        return found

    def _read_operand(self, start: int, depth: int) -> Readings:
        text, self._last_start = self.text, max(self._last_start, start)
        named = {start + length: text[start : start + length] for length in self._lengths}
        found: Readings = {
            (end, ((name, 1.0),)) for end, name in named.items() if end <= len(text) and name in self.names
        }
        if (quoted := _QUOTED.match(text, start)) and quoted[1] in self.names:
            found.add((quoted.end(), ((quoted[1], 1.0),)))
        if (number := _NUMBER.match(text, start)) and isfinite(value := float(number[0])):
            found.add((number.end(), value))
            # 0.50 is the label 0.5, but +24 is not 24: that sign is an operator.
            if number[0] not in self.names and number[0][0] != "+" and (name := as_label(value)) in self.names:
                found.add((number.end(), ((name, 1.0),)))
        if text.startswith("(", start):
            if depth == MAX_DEPTH:
                raise InputError("A contrast may nest {limit} brackets. Multiply some out.", limit=MAX_DEPTH)
            inner = self._sum(self._skip(start + 1), depth + 1)
            found.update((end + 1, value) for end, value in inner if text.startswith(")", end))
        found = {(self._skip(end), value) for end, value in found}
        self._last_end = max([self._last_end, *(end for end, _ in found)])
        return found

    def _skip(self, position: int) -> int:
        spaces = _SPACES.match(self.text, position)
        assert spaces is not None
        return spaces.end()


def _apply(left: Value, operator: str, right: Value) -> Value:
    if operator == "/":
        return _times(left, 1 / right) if isinstance(right, float) and right else None
    if operator == "*":
        factor, other = (left, right) if isinstance(left, float) else (right, left)
        return _times(other, factor) if isinstance(factor, float) else None
    right = _times(right, _SIGNS[operator])
    if isinstance(left, float) and isinstance(right, float):
        return left + right
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        return None
    total = dict(left)
    for name, weight in right:
        summed = total.get(name, 0.0) + weight
        total[name] = summed if abs(summed) > _ROUNDING * abs(weight) else 0.0
    return _times(tuple(sorted(total.items())), 1.0)


def _times(value: Value, factor: float) -> Value:
    if isinstance(value, tuple):
        scaled = tuple((name, weight * factor) for name, weight in value)
        return scaled if all(isfinite(weight) for _, weight in scaled) else None
    return value * factor if value is not None and isfinite(value * factor) else None


def _is_balanced(weights: Mapping[str, float]) -> bool:
    return abs(sum(weights.values())) <= _ROUNDING * max(map(abs, weights.values()))


def _unknown(word: str, contrast: object, names: Collection[str], noun: str) -> UnknownNameError:
    template = "There is no {noun} {word}, which the contrast {text!r} names. The {noun}s are: {names}."
    return UnknownNameError(template, noun=noun, word=word, text=contrast, names=listing(names, 60))


def _ambiguous(contrast: object, noun: str, how: str) -> InputError:
    template = "The contrast {text!r} can be read {how}. Put each {noun} in backticks."
    return InputError(template, text=contrast, how=how, noun=noun)
