"""Find the column that the user named, and the one that names the genes."""

from ..._checks.errors import InputError
from ..._checks.messages import listing, logger
from ..._checks.missing import is_number
from .headings import COMPARISONS, GENES, is_identifier, is_row_names, rank, simplify
from .raw import RawTable
from .values import to_genes


def having(table: RawTable, key: str) -> list[int]:
    return [i for i in table.cells.columns if table.keys[i] == key]


def locate(table: RawTable, name: str) -> int:
    """Find a column that the user named."""
    exact = [i for i in table.cells.columns if table.names[i] == (name or "index")]
    found = exact or having(table, simplify(name))
    if not found:
        raise ValueError(f"It has no column {name!r}. Its columns are {listing(table.names, 30)}.")
    if any(not table.cells[i].equals(table.cells[found[0]]) for i in found[1:]):
        raise ValueError(f"It has {len(found)} columns called {name!r}. Give each its own name.")
    return found[0]


def find_genes(table: RawTable, taken: set[int]) -> int:
    """Prefer the tool's own gene column, then row names, then IDs, then symbols."""
    free = [i for i in table.cells.columns if i not in taken and table.keys[i] not in COMPARISONS]
    standard = [i for key in GENES for i in free if table.keys[i] == key]
    identifiers = sorted((i for i in free if is_identifier(table.keys[i])), key=lambda i: rank(table.keys[i]))
    row_names = [i for i in free if is_row_names(table.keys[i])]
    # An unnamed column further right may be anything.
    leading = [i for i in row_names if all(map(is_row_names, table.keys[:i]))]
    integers = []
    for column in dict.fromkeys([*standard, *leading, *identifiers, *row_names, *(i for i in free if i < 3)]):
        labels = list(filter(None, to_genes(table.cells[column]).tolist()))
        if not labels:
            continue
        if all(label.isdecimal() for label in labels) and column not in standard:
            # Entrez IDs are spread far more widely than the row numbers of a sorted or filtered table.
            spread = max(map(float, labels)) > 10 * len(labels)
            if column not in identifiers or (table.keys[column] == "id" and not spread):
                if spread and (column in row_names or column == 0):
                    integers.append(column)
                continue
        elif column not in standard + identifiers + row_names and not _looks_like_names(labels):
            continue
        if not standard and (others := [table.names[i] for i in identifiers if i != column]):
            logger.info("Genes are taken from %r. `gene=` can pick %s.", table.names[column], listing(others))
        return column
    if integers:
        return integers[0]
    raise InputError(
        "No column names the genes: the columns are {names}. Pick one with {@gene=}, or export the table again with "
        "its row names.",
        names=listing(table.names, 30),
    )


def _looks_like_names(labels: list[str]) -> bool:
    return 2 * sum(map(is_number, labels[:200])) < len(labels[:200]) and len(set(labels)) > min(3, len(labels) - 1)
