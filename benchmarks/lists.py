"""Score every list that a user can filter to, beside what users would do instead.

Each module of `sections` has `TABLES`, which maps the name of a table to a function that makes its rows. The tables
are those of docs/validation.md and results/error_rates.md.

Usage: python benchmarks/lists.py [section or table ...]
"""

import importlib
import pkgutil
import sys

import sections
from common import publish

IN_THE_MANUAL = {"eci-designs", "eci-options", "enrich_null"}

if __name__ == "__main__":
    modules = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    tables = {
        (section, name): rows
        for section in modules
        for name, rows in importlib.import_module(f"sections.{section}").TABLES.items()
    }
    wanted = set(sys.argv[1:] or modules)
    if unknown := wanted.difference(*tables):
        sys.exit(f"No section or table {sorted(unknown)}. These are the sections and their tables: {list(tables)}")
    for (section, name), rows in tables.items():
        if wanted & {section, name}:
            publish("validation" if name in IN_THE_MANUAL else "error_rates", name, rows())
