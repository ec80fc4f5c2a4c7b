"""The sizes of the studies' groups, as the methods of a paper give them."""

from collections.abc import Sequence

import pandas as pd

from ..._runner.words import joined, sentences, span
from ..._store.records import Study
from .samples import carrying_samples

# Of more studies, the paragraph gives only the range of their sizes.
_MAX_STUDIES, _MAX_LABELS = 12, 8


def describe_designs(studies: Sequence[Study]) -> str:
    """Say how many samples each fitted study has on each side. Over the groups of `groupby`, that is a range."""
    by_name: dict[str, list[Study]] = {}
    for study in studies:
        if study.fit is not None:
            by_name.setdefault(study.name, []).append(study)
    if not by_name:
        return ""
    if len(by_name) <= _MAX_STUDIES:
        sizes = {name: _sizes(its) for name, its in by_name.items()}
        if len(sizes) == 1:
            return f"The analysis used {next(iter(sizes.values()))}."
        return f"The studies had these samples. {'; '.join(f'{name}: {text}' for name, text in sizes.items())}."
    fitted = [study for its in by_name.values() for study in its]
    sides = [_sides(study) for study in fitted if study.kind == "groups"]
    others = [len(carrying_samples(study)) for study in fitted if study.kind != "groups"]
    return sentences(
        f"There were {len(by_name):,} studies with samples.",
        "Comparisons of two groups had {} cases and {} controls each.".format(*map(span, zip(*sides, strict=True)))
        if sides
        else "",
        f"Slopes, contrasts or ratios rested on {span(others)} samples each." if others else "",
    )


def _sides(study: Study) -> tuple[int, int]:
    cases, controls = (int((study.samples["cell"] == side).sum()) for side in study.contrast.sides)
    return cases, controls


def _sizes(groups: Sequence[Study]) -> str:
    """Describe one study, in all its groups."""
    first, samples = groups[0], [carrying_samples(study) for study in groups]
    if first.kind == "groups":
        cases, controls = map(span, zip(*map(_sides, groups), strict=True))
        text = f"{cases} “{first.contrast.case}” and {controls} “{first.contrast.control}” samples"
    else:
        text = f"{span(map(len, samples))} {'arrays' if first.kind == 'ratio' else 'samples'}"
        labels = pd.concat([rows["label"].astype(str).value_counts(sort=False) for rows in samples], axis=1)
        if first.kind != "ratio" and 1 < len(labels) <= _MAX_LABELS:
            sizes = (f"{span(n.dropna())} with “{label}”" for label, n in labels.iterrows())
            text += f" ({joined(sizes, _MAX_LABELS)})"
    arguments = first.extras.get("arguments", {})
    if contrast := arguments.get("contrast"):
        text = f"the contrast “{contrast}” of {text}"
    for code in ("donor", "block"):
        levels = [rows[code][rows[code] >= 0].nunique() for rows in samples]
        if arguments.get(code) and min(levels):
            text += f", from {span(levels)} levels of {arguments[code]}"
    if len(groups) > 1:
        text += f", in each of {len(groups):,} levels of {arguments.get('groupby') or 'the grouping'}"
    return text
