"""Studies as they are stored: a genes × studies table per statistic, a catalogue, and long tables."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from .._numerics.parallel import run_tiles, tiles
from .columns import Columns
from .dataset import Dataset
from .records import Contrast, Fit, Screen, Study
from .slots import unpacked

SCREEN_TABLES = ("sources", "guides", "calibration")


@dataclass(frozen=True)
class StudySet:
    """The studies under one key. Reading a few of them costs the same however many there are."""

    catalogue: pd.DataFrame
    """A row per study: `id`, `study`, `group`, `grouped`, `kind`, `retest`, `fit`, `fingerprint` and `details`."""
    statistics: Mapping[str, np.ndarray]
    """Genes × studies, in the order of the catalogue."""
    categories: Mapping[str, list[str]]
    """The labels of the statistics that are stored as codes."""
    of_fits: Mapping[str, pd.DataFrame]
    """`fits` and `samples`, or a screen's tables, sorted by `owner`, which is the catalogue's `fit`."""
    of_studies: Mapping[str, pd.DataFrame]
    """The tables among the studies' extras, sorted by `owner`, which is the catalogue's `id`."""
    residuals: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Those of each screen, by the catalogue's `fit`."""

    @classmethod
    def of(
        cls, studies: Sequence[Study], first_id: int = 0, statistics: Mapping[str, np.ndarray] | None = None
    ) -> "StudySet":
        """Lay out some studies, numbering them and their fits from `first_id`.

        Given their `statistics` as genes × studies, their tables are not read, and they must bring their fingerprints.
        """
        fits = list(dict.fromkeys(study.fit for study in studies if study.fit is not None))
        screens = list(dict.fromkeys(study.screen for study in studies if study.screen is not None))
        fit_ids: dict[object, int] = {fit: first_id + number for number, fit in enumerate([*fits, *screens])}
        fit_details = [_json({**vars(fit), "samples": list(fit.samples)}) for fit in fits]
        fit_hashes = {fit: _hash_of(fit.samples) + details for fit, details in zip(fits, fit_details, strict=True)}
        categories: dict[str, list[str]] = {}
        tables = [] if statistics is not None else [_with_codes(study.table, categories) for study in studies]

        of_numbers = list(chain(*run_tiles(lambda some: list(map(_hash_of, tables[some])), _study_tiles(tables))))
        rows, frames = [], dict[str, dict[int, pd.DataFrame]]()
        for number, study in enumerate(studies, first_id):
            extras = dict(study.extras)
            for name in [name for name, value in extras.items() if isinstance(value, pd.DataFrame)]:
                frames.setdefault(name, {})[number] = extras.pop(name)
            contrast = vars(study.contrast)
            design = _json(contrast) + ("" if study.fit is None else fit_hashes[study.fit])
            details = {"contrast": contrast, "shift": study.shift, "notes": study.notes, "extras": extras}
            rows.append(
                {
                    "id": number,
                    "study": study.name,
                    "group": study.group or "",
                    "grouped": study.group is not None,
                    "kind": study.kind,
                    "retest": study.retest,
                    "fit": fit_ids.get(study.fit or study.screen, -1),
                    "fingerprint": study.fingerprint or _digest(of_numbers[number - first_id] + design),
                    "details": _json(details),
                }
            )
        of_fits = {}
        if fits:
            of_fits["fits"] = pd.DataFrame({"owner": [fit_ids[fit] for fit in fits], "details": fit_details})
            of_fits["samples"] = Columns.stacked([fit.samples for fit in fits]).frame()
            owners = np.repeat([fit_ids[fit] for fit in fits], [len(fit.samples) for fit in fits])
            of_fits["samples"].insert(0, "owner", owners)
        if screens:
            apart = (*SCREEN_TABLES, "residuals")
            texts = [_json({name: part for name, part in vars(one).items() if name not in apart}) for one in screens]
            of_fits["screens"] = pd.DataFrame({"owner": [fit_ids[screen] for screen in screens], "details": texts})
            for name in SCREEN_TABLES:
                if len(table := _long({fit_ids[screen]: getattr(screen, name) for screen in screens})):
                    of_fits[name] = table
        statistics = _side_by_side(tables) if statistics is None else statistics
        residuals = {fit_ids[screen]: screen.residuals for screen in screens}
        of_studies = {name: _long(by_id) for name, by_id in frames.items()}
        return cls(pd.DataFrame(rows), statistics, categories, of_fits, of_studies, residuals)

    def studies(self, dataset: Dataset, positions: Iterable[int] | None = None) -> list[Study]:
        """Return the studies at some positions of the catalogue, or all. Their tables are views, not copies."""
        positions = list(range(len(self.catalogue)) if positions is None else positions)
        rows = self.catalogue.iloc[positions]
        fits = self._fits(set(rows["fit"]) - {-1, *self.residuals})
        screens = {owner: self._screen(owner) for owner in set(rows["fit"]) & set(self.residuals)}
        statistics, studies = {name: _read_only(matrix) for name, matrix in self.statistics.items()}, []
        for position, row in zip(positions, rows.itertuples(), strict=True):
            columns = {name: matrix[:, position] for name, matrix in statistics.items()}
            for name, labels in self.categories.items():
                columns[name] = pd.Categorical.from_codes(columns[name], labels)
            details = json.loads(row.details)
            frames = {name: _rows_of(table, row.id) for name, table in self.of_studies.items()}
            contrast: dict[str, Any] = {
                name: tuple(part) if isinstance(part, list) else part for name, part in details["contrast"].items()
            }
            study = Study(
                name=row.study,
                group=row.group if row.grouped else None,
                table=Columns(columns),
                kind=row.kind,
                fit=fits.get(row.fit),
                screen=screens.get(row.fit),
                contrast=Contrast(**contrast),
                shift=details["shift"],
                notes=tuple(details["notes"]),
                retest=row.retest,
                extras=details["extras"] | {name: frame for name, frame in frames.items() if len(frame)},
                fingerprint=row.fingerprint,
                dataset=dataset,
            )
            studies.append(study)
        return studies

    def take(self, positions: np.ndarray) -> "StudySet":
        """Keep some studies, in this order."""
        if np.array_equal(positions, np.arange(len(self.catalogue))):
            return self
        catalogue = self.catalogue.iloc[positions].reset_index(drop=True)
        return StudySet(
            catalogue,
            {name: matrix.take(positions, axis=1) for name, matrix in self.statistics.items()},
            self.categories,
            _owned_by(self.of_fits, catalogue["fit"]),
            _owned_by(self.of_studies, catalogue["id"]),
            {owner: self.residuals[owner] for owner in set(catalogue["fit"]) & set(self.residuals)},
        )

    def updated(self, studies: Sequence[Study], statistics: Mapping[str, np.ndarray] | None = None) -> "StudySet":
        """Add studies. They take the place of those of the same name, in all groups."""
        new = StudySet.of(studies, 1 + int(self.catalogue[["id", "fit"]].to_numpy().max()), statistics)
        kept = np.flatnonzero(~self.catalogue["study"].isin(new.catalogue["study"]))
        joined = new
        if len(kept):
            old = self.take(kept)
            statistics = {
                name: np.hstack([old._statistic(name, like), new._statistic(name, like)])
                for name, like in {**old.statistics, **new.statistics}.items()
            }
            joined = StudySet(
                _below([old.catalogue, new.catalogue]),
                statistics,
                new.categories,
                _joined(old.of_fits, new.of_fits),
                _joined(old.of_studies, new.of_studies),
                {**old.residuals, **new.residuals},
            )
        names = pd.Index([*self.catalogue["study"], *new.catalogue["study"]]).unique()
        return joined.take(np.argsort(names.get_indexer(list(joined.catalogue["study"])), kind="stable"))

    def _statistic(self, name: str, like: np.ndarray) -> np.ndarray:
        shape = len(like), len(self.catalogue)
        return self.statistics[name] if name in self.statistics else _missing(shape, like.dtype)

    def _fits(self, owners: set[int]) -> dict[int, Fit]:
        if not owners:
            return {}
        described, fits = self.of_fits["fits"], {}
        samples = Columns.of(unpacked(self.of_fits["samples"]))
        for owner, text in zip(described["owner"], described["details"], strict=True):
            if owner in owners:
                details, rows = json.loads(text), _span_of(samples["owner"], owner)
                own = Columns({name: _read_only(samples[name][rows]) for name in details["samples"]})
                fits[owner] = Fit(**details | {"samples": own})
        return fits

    def _screen(self, owner: int) -> Screen:
        details = json.loads(_rows_of(self.of_fits["screens"], owner)["details"].iloc[0])
        tables = {
            name: _rows_of(self.of_fits[name], owner) if name in self.of_fits else pd.DataFrame()
            for name in SCREEN_TABLES
        }
        return Screen(**details, **tables, residuals=self.residuals[owner])


def _json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, default=lambda number: number.tolist())


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def _hash_of(table: Columns) -> str:
    contents = (
        json.dumps(column.tolist()).encode() if column.dtype == object else np.ascontiguousarray(column).data
        for column in table.arrays.values()
    )
    return str([crc32(content) for content in contents])


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _with_codes(table: Columns, categories: dict[str, list[str]]) -> Columns:
    """Turn labels into codes, which `categories` learns to read."""
    labels = {name: column for name, column in table.arrays.items() if isinstance(column, pd.Categorical)}
    categories |= {name: list(column.categories) for name, column in labels.items()}
    return table.assign(**{name: column.codes for name, column in labels.items()})


def _study_tiles(tables: Sequence[Columns]) -> list[slice]:
    return tiles(len(tables), len(tables[0])) if tables else []


def _missing(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    return np.full(shape, np.nan if dtype.kind == "f" else 0, dtype, order="F")  # a study is a column


def _side_by_side(tables: Sequence[Columns]) -> dict[str, np.ndarray]:
    examples: dict[str, np.ndarray] = {}
    for table in tables:
        examples |= {name: column for name, column in table.arrays.items() if name not in examples}
    statistics = {name: np.empty((len(like), len(tables)), like.dtype, order="F") for name, like in examples.items()}
    absent = {name: _missing((1, 1), like.dtype)[0] for name, like in examples.items()}

    def fill(some: slice) -> None:
        for position in range(len(tables))[some]:
            for name, matrix in statistics.items():
                matrix[:, position] = tables[position].arrays.get(name, absent[name])

    run_tiles(fill, _study_tiles(tables))
    return statistics


def _long(tables: Mapping[int, pd.DataFrame]) -> pd.DataFrame:
    long = pd.concat(tables.values(), ignore_index=True)
    long.insert(0, "owner", np.repeat(list(tables), [len(table) for table in tables.values()]))
    return long


def _span_of(owners: np.ndarray, owner: int) -> slice:
    return slice(*np.searchsorted(owners, [owner, owner + 1]))


def _rows_of(long: pd.DataFrame, owner: int) -> pd.DataFrame:
    rows = _span_of(long["owner"].to_numpy(), owner)
    return unpacked(pd.DataFrame({name: long[name].array[rows] for name in long.columns[1:]}))


def _owned_by(tables: Mapping[str, pd.DataFrame], owners: pd.Series) -> dict[str, pd.DataFrame]:
    kept = {name: table[table["owner"].isin(owners)].reset_index(drop=True) for name, table in tables.items()}
    return {name: table for name, table in kept.items() if len(table)}


def _below(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(map(unpacked, tables), ignore_index=True)


def _joined(old: Mapping[str, pd.DataFrame], new: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    return {name: _below([tables[name] for tables in (old, new) if name in tables]) for name in {**old, **new}}
