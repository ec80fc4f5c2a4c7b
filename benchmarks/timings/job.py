"""How a timed job is declared. A module of this folder holds some, such as:

@job("`io.read_de`", "{n_rows} rows", "`pd.read_csv`", small={"n_rows": 2000}, large={"n_rows": 20_000})
def read_de(folder, n_rows):
    path = write_table(folder, n_rows)
    return Race(partial(ec.io.read_de, path), lambda: typical_seconds(partial(pd.read_csv, path)))
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from common import timed

REPEATS = {1: 5, 3: 1, 5: 0}


@dataclass(frozen=True)
class Race:
    call: Callable[[], object]
    """Ours. It is repeated, so it must do the same work each time."""
    baseline: Callable[[], float]
    """Returns the seconds of the baseline, which it may scale up from a part."""


@dataclass(frozen=True)
class Job:
    prepare: Callable[..., Race]
    """Takes a temporary folder, and the sizes by name."""
    call: str
    """The row's heading, which no other job has."""
    input: str
    """Describes the input, with a `{field}` for each size."""
    baseline: str
    small: dict[str, int]
    large: dict[str, int]
    tenfold_from: dict[str, int] | None = None
    """The sizes that `--tenfold` multiplies, one at a time, if not the large ones. Empty where nothing can grow."""
    in_process: bool = True
    """False for a call that starts a program. Its memory is not traced."""

    @property
    def family(self):
        return self.prepare.__module__.rpartition(".")[2]

    @property
    def name(self):
        return f"{self.family}.{self.prepare.__name__}"


JOBS: list[Job] = []


def job(call, input, baseline, **options):
    def declare(prepare):
        JOBS.append(Job(prepare, call, input, baseline, **options))
        return prepare

    return declare


def typical_seconds(call, measure=timed):
    """The median time of five calls; of three if those fill a second, and of one if that takes five."""
    times = []
    for n_calls, enough_seconds in REPEATS.items():
        times += [measure(call) for _ in range(n_calls - len(times))]
        if sum(times) >= enough_seconds:
            break
    return median(times)
