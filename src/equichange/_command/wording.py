"""What the command calls the things that a message speaks of."""

from ast import literal_eval
from collections.abc import Container
from contextlib import suppress

from .._checks.errors import Argument, Message

_PHRASES = {
    "obs": "the sample sheet",
    "var": "the genes' annotations",
    "tl.de": "the fit",
    "tl.benchmark_dose": "the fit of benchmark doses",
    "tl.dose_response": "the fit of EC50s",
    "get.studies": "the report's table of studies",
    "io.read_de": "equichange compare",
    "io.read_matrix": "equichange run",
    "tl.screen": "equichange screen",
}
# What an option of another name stands in for, if there is none of its own.
_STAND_INS = {"mask_obs": "exclude", "by": "pseudobulk", "pp.pseudobulk": "pseudobulk", "gene_symbols": "gene"}


def worded(message: object, options: Container[str]) -> str:
    """Write a message on one line, with the subcommand's `options` in place of Python's arguments."""
    text = ""
    for part in message.parts if isinstance(message, Message) else [str(message)]:
        if isinstance(part, Argument):
            starts_sentence = not text or text.endswith(". ")
            part = _term(part, options)
            part = "T" + part[1:] if starts_sentence and part.startswith("the ") else part
        text += part
    return " ".join(text.split())


def option(name: str) -> str:
    """Name the option that sets a parameter."""
    return f"--{name.replace('_', '-')}"


def _term(argument: Argument, options: Container[str]) -> str:
    if argument.name == "obs" and argument.value:
        return f"the column {argument.value}"
    if argument.name in _PHRASES:
        return _PHRASES[argument.name]
    name = argument.name if argument.name in options else _STAND_INS.get(argument.name, argument.name)
    if name in options:
        return f"{option(name)} {_value(argument.value)}".strip()
    return "equichange run --pseudobulk" if name == "pseudobulk" else f"Python's {argument}"


def _value(code: str) -> str:
    """Write a value as the command takes it: `{'se': None}` is `se=`."""
    value = code.removeprefix("np.")
    with suppress(ValueError, SyntaxError):
        value = literal_eval(code)
    if isinstance(value, dict):
        return " ".join(f"{name}={_text(given or '')}" for name, given in value.items())
    return "" if value is True else _text(value)


def _text(value: object) -> str:
    return "…" if value is Ellipsis else str(value)
