"""Keep the user's folders out of a report, which is passed on."""

import re
import shlex
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from .._checks.labels import as_list

# A value can follow its option within one word.
_OPTION = re.compile(r"(--[\w-]+=|-o=?|)(.*)", re.DOTALL)


def command_line(argv: Sequence[str], arguments: Namespace) -> str:
    """Write the command with the names of its files alone."""
    paths = paths_of(vars(arguments).values())

    def shortened(word: re.Match[str]) -> str:
        return word[1] + Path(word[2]).name if Path(word[2]) in paths else word[0]

    return shlex.join(["equichange", *(_OPTION.sub(shortened, word, count=1) for word in argv)])


def without_folders(message: str, arguments: Namespace) -> str:
    """Cut each of the command's files to its name, also where a message has it in quotes."""
    for path in sorted(paths_of(vars(arguments).values()), key=lambda path: -len(str(path))):
        for spelling in (repr(str(path))[1:-1], " ".join(str(path).split())):
            message = message.replace(spelling, path.name)
    return message


def paths_of(values: Iterable[object]) -> list[Path]:
    """List the files among the values of some arguments."""
    return [value for given in values for value in as_list(given) if isinstance(value, Path)]
