"""Errors and warnings that know which arguments they speak of, so that each interface can name those in its own way."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from string import Formatter


@dataclass(frozen=True)
class Argument:
    """Something that the user can pass or call, as Python names it."""

    name: str
    value: str = ""
    """As code."""
    is_keyword: bool = field(default=False, repr=False)
    """Whether it is written `name=` without a value, as from `{@name=}`."""

    def __str__(self) -> str:
        if not self.value and not self.is_keyword:
            return f"`{self.name}`"
        return f"`obs[{self.value}]`" if self.name == "obs" else f"`{self.name}={self.value}`"


class Message:
    """A text with the fields of `str.format`, of which those that start with @ are arguments.

    The user's own text goes in as a value, and stays as it is. A value may be an argument or another message.

    >>> message = Message("{gene!r} is there twice. Pass {@duplicates:{rule!r}}.", gene="TP53", rule="sum")
    >>> print(message)
    'TP53' is there twice. Pass `duplicates='sum'`.
    >>> message.arguments
    [Argument(name='duplicates', value="'sum'")]
    """

    def __init__(self, template: str, /, **values: object) -> None:
        self.template, self.parts = template, list(_parts(template, values))

    @property
    def arguments(self) -> list[Argument]:
        return [part for part in self.parts if isinstance(part, Argument)]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


class InputError(ValueError):
    """Input that cannot be used. It takes the arguments of a `Message`, which names the cause and the fix."""

    def __init__(self, template: str, /, **values: object) -> None:
        self.message = Message(template, **values)
        super().__init__(str(self.message))

    def __reduce__(self) -> tuple[object, ...]:
        # The finished text is no template, so a copy for another process must not be built from it.
        return type(self), ("",), {"args": self.args, "message": self.message}


class UnfitStudyError(InputError):
    """The samples of one study do not allow its comparison."""


def message_of(error: Exception) -> Message | str:
    """Return what an error says, as a value for another message."""
    return error.message if isinstance(error, InputError) else str(error)


def _parts(template: str, values: dict[str, object]) -> Iterator[str | Argument]:
    formatter = Formatter()
    for text, name, spec, conversion in formatter.parse(template):
        yield text
        if name is None:
            continue
        spec = (spec or "").format_map(values)
        if name.startswith("@"):
            yield Argument(name[1:].removesuffix("="), spec, name.endswith("="))
        elif isinstance(value := values[name], Message):
            yield from value.parts
        elif isinstance(value, Argument):
            yield value
        else:
            yield format(formatter.convert_field(value, conversion), spec)
