from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.text import Text
from support import make_table

import equichange as ec


def studies(shape):
    rng = np.random.default_rng(0)
    if shape == "square":  # points everywhere, so the axes must make room
        a, b = rng.uniform(-4, 4, (2, 6000))
    else:
        a = rng.standard_t(4, 6000) * (rng.random(6000) < 0.4)
        b = a * rng.choice([1, 1, -1, 0], 6000)
    return ec.pp.combine({"a": make_table(a, rng=rng), "b": make_table(b, rng=rng)})


@pytest.mark.parametrize(("method", "shape"), [("eci", "square"), ("tost", "cross")])
def test_labels_and_legend_cover_no_point(method, shape):
    adata = studies(shape)
    getattr(ec.tl, method)(adata, **({"margin": 1} if method == "tost" else {"n_resamples": 0}))
    with plt.rc_context({"figure.figsize": (4, 4), "font.size": 14}):
        ax = getattr(ec.pl, method)(adata, show=False)
        ax.figure.draw_without_rendering()
    drawn = [own.get_offsets() for own in ax.collections if isinstance(own, PathCollection)]
    points = ax.transData.transform(np.vstack(drawn))
    boxes = [*map(Text.get_window_extent, ax.texts), ax.get_legend().get_window_extent()]
    assert (len(points), len(boxes)) == (6000, 11)
    assert [box.padded(2).count_contains(points) for box in boxes] == [0] * 11
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert ax.figure.bbox.count_contains(boxes[-1].corners()) == 4
