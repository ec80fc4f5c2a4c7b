"""Pack tables and values into few bytes for the page. `page/scripts/data.js` reads them back."""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._runner.words import number

# A number is a code of three bytes, and a byte for its sign.
_NOT_A_NUMBER = 2**24 - 1
_INFINITE = _NOT_A_NUMBER - 1
_DIGITS, _LOWEST_DECADE = 4, -330
_FIRST = 10 ** (_DIGITS - 1)
# A sample's value is a byte.
_NO_VALUE = 255
_SIDES = {"ci_low": -1, "ci_high": 1}


@dataclass(frozen=True)
class Blob:
    """Compressed bytes in base 64. The page keeps each in an element of its own, and unpacks it only on demand."""

    text: str

    @classmethod
    def of_text(cls, text: str) -> "Blob":
        return cls(b64encode(zlib.compress(text.encode(errors="replace"), 4)).decode())

    @classmethod
    def of_json(cls, value: Any) -> "Blob":
        return cls.of_text(json.dumps(value, separators=(",", ":")))

    @classmethod
    def of_bytes(cls, planes: np.ndarray) -> "Blob":
        """Compress each row with a code of its own. Numbers repeat only in runs, so other repeats are not sought."""
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        pieces = [packer.compress(plane.tobytes()) + packer.flush(zlib.Z_BLOCK) for plane in planes]
        return cls(b64encode(b"".join([*pieces, packer.flush()])).decode())


def size_of(packed: Any) -> int:
    """Count the bytes of the blobs within some dictionaries and lists."""
    if isinstance(packed, Blob):
        return len(packed.text)
    if isinstance(packed, dict | list):
        return sum(map(size_of, packed.values() if isinstance(packed, dict) else packed))
    return 0


def is_text(column: pd.Series) -> bool:
    """Whether a column holds anything but numbers."""
    return column.dtype.kind not in "iuf"


def cell_text(value: Any) -> str:
    """Write a value as a table shows it."""
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return number(value)


def packed_table(rows: pd.DataFrame, genes: pd.Index, headings: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Pack each column. That of genes holds their positions."""
    columns = [
        {"name": name, "label": (headings or {}).get(name, name), "is_text": is_text(column)}
        | _packed_column(str(name), rows, genes)
        for name, column in rows.items()
    ]
    return {"length": len(rows), "columns": columns}


def _packed_column(name: str, rows: pd.DataFrame, genes: pd.Index) -> dict[str, Any]:
    column = rows[name]
    if is_text(column):
        codes, labels = pd.factorize(column, use_na_sentinel=False)
        if name == "gene":
            return _packed_numbers(genes.get_indexer(labels)[codes])
        return _packed_numbers(codes) | {"labels": Blob.of_json([cell_text(label) for label in labels])}
    values = column.to_numpy(float, na_value=np.nan)
    if name in _SIDES and {"log_fc", "se"} <= set(rows):
        # An interval's reach in standard errors hardly varies, and so takes no room.
        with np.errstate(all="ignore"):
            reach = _SIDES[name] * (values - rows["log_fc"].to_numpy()) / rows["se"].to_numpy()
        if np.array_equal(np.isfinite(reach), np.isfinite(values)):
            return _packed_numbers(reach) | {"side": _SIDES[name]}
    return _packed_numbers(values)


def _packed_numbers(values: np.ndarray) -> dict[str, Any]:
    """Keep whole numbers as they are, and others to four digits. A sorted column is stored as its steps."""
    sizes, is_finite = np.abs(values), np.isfinite(values)
    known = np.where(is_finite, sizes, 0)
    is_whole = known.max(initial=0) < _INFINITE and np.array_equal(known, np.rint(known))
    codes = known.astype(np.int32) if is_whole else _rounded_codes(known)
    codes[~is_finite] = np.where(np.isnan(sizes[~is_finite]), _NOT_A_NUMBER, _INFINITE)
    steps = np.diff(codes, prepend=np.int32(0))
    is_sorted = np.count_nonzero(steps < 0) < 0.1 * len(codes)
    planes = (steps if is_sorted else codes).astype("<i4").view(np.uint8).reshape(-1, 4).T.copy()
    planes[3] = values < 0
    return {"blob": Blob.of_bytes(planes), "digits": 0 if is_whole else _DIGITS, "differences": bool(is_sorted)}


def _rounded_codes(sizes: np.ndarray) -> np.ndarray:
    """Count the numbers of four digits that lie below each size."""
    logs = np.log10(sizes, out=np.full(len(sizes), float(_LOWEST_DECADE)), where=sizes > 0, dtype=float)
    decades = np.floor(logs)
    digits = np.rint(_FIRST * np.exp(np.log(10) * (logs - decades)))
    return ((decades - _LOWEST_DECADE) * (9 * _FIRST) + digits - _FIRST).astype(np.int32)


def packed_values(values: np.ndarray, names: pd.Index, genes: pd.Index) -> dict[str, Any]:
    """Pack genes × samples as levels between each gene's lowest and highest value, finer than a figure shows."""
    values = np.where(np.isfinite(values), values, np.nan)
    low = np.fmin.reduce(values, axis=1)
    step = (np.fmax.reduce(values, axis=1) - low) / (_NO_VALUE - 1)
    levels = np.rint((values - low[:, None]) / np.where(step > 0, step, 1)[:, None])
    return {
        "ranges": packed_table(pd.DataFrame({"gene": names, "low": low, "step": step}), genes),
        "width": values.shape[1],
        "blob": Blob.of_bytes(np.nan_to_num(levels, nan=_NO_VALUE).astype(np.uint8).reshape(1, -1)),
    }
