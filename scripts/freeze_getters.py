"""Write what the getters return for tests/fixtures/format_<n>.h5ad, as format_<n>.json.gz.

Run it once, with the release that made the file: `python scripts/freeze_getters.py <n>`.
"""

import gzip
import json
import sys
from inspect import signature
from pathlib import Path

import anndata as ad

import equichange as ec

# These compute something new, which later releases may do better.
NOT_STORED = ("potency", "similarity", "signature")
ARGUMENTS = {"gene": "g7", "rule": "T_max"}

stem = Path(__file__).parents[1] / "tests" / "fixtures" / f"format_{sys.argv[1]}"
adata, frozen = ad.read_h5ad(stem.with_suffix(".h5ad")), []
for name in [name for name in ec.get.__all__ if name not in NOT_STORED]:
    getter = getattr(ec.get, name)
    arguments = {argument: value for argument, value in ARGUMENTS.items() if argument in signature(getter).parameters}
    for key in adata.uns:
        try:
            table = getter(adata, key=key, **arguments)
        except ValueError:  # the key holds another kind of result
            continue
        columns = {
            column: [float(f"{value:.8g}") for value in values]
            if values.dtype.kind == "f"
            else values.astype(object).where(values.notna(), None).tolist()
            for column, values in table.items()
        }
        frozen.append({"getter": name, "arguments": arguments | {"key": key}, "columns": columns})
stem.with_suffix(".json.gz").write_bytes(gzip.compress(json.dumps(frozen).encode(), mtime=0))
