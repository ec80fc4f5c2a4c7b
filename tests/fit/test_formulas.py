"""A formula is sized before it is built, and runs no Python but the usual transforms."""

import tracemalloc

import numpy as np
import pytest
from support import fit, make_study, refused

import equichange as ec


@pytest.fixture
def adata():
    adata = make_study(60, 60, n_genes=20)
    rng = np.random.default_rng(0)
    adata.obs = adata.obs.assign(**{name: rng.permutation(120) + 1 for name in ["u", "v", "w", "body mass"]})
    return adata


@pytest.mark.parametrize(
    "terms",
    [
        "C(u):C(v):C(w)",
        "C(u + 0):C(v * 2)",
        "C(u) + C(v)",
        "(u + v)**30",
        "(u)**1000000000",
        "((u + v + w)**8)**8",
        "*".join(f"I(u + {number})" for number in range(30)),
        "bs(u, df=100000000)",
        "cr(u, 10**8)",
        "poly(u, degree=100000000)",
        "bs(u, df=50):bs(v, df=50)",
        " + ".join(["u"] * 2000),
    ],
    ids=lambda terms: terms[:30],
)
def test_a_huge_formula_is_refused_before_it_is_built(adata, terms):
    fit(adata.copy(), formula="~ group")
    tracemalloc.start()
    try:
        with refused(adata, "more than 200 columns|too many terms"):
            fit(adata, formula=f"~ group + {terms}")
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "term",
    [
        "open('{path}', 'w')",
        "I(u + len(open('{path}', 'w').name))",
        "np.savetxt('{path}', u)",
        "u.to_csv('{path}')",
        "C(u, levels=[open('{path}', 'w')])",
        "I([x for x in u])",
        "I(u.__class__)",
        "I(u + 2**3**2)",
        "I('a' * 3)",
    ],
)
def test_other_python_is_not_run(adata, term, tmp_path):
    with refused(adata, "A formula cannot hold"):
        fit(adata, formula="~ group + " + term.format(path=(tmp_path / "made.txt").as_posix()))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "term",
    [
        "log(u) + np.sqrt(v) + I(w**2 / 10**3)",
        "bs(u, df=4) + cr(v, df=3, constraints='center') + poly(w, 2)",
        "scale(`body mass`) + Q('u') + {v * w}",
        "C(u > 60, contr.treatment(True)) + C(np.round(v / 60), Sum) + I(group == 'case'):w",
        "(u + v + w)**2",
    ],
)
def test_the_usual_transforms_work(adata, term):
    assert ec.get.de(fit(adata, formula=f"~ group + {term}"))["pval"].notna().all()


@pytest.mark.parametrize("term", ["{}sqrt(u)", "{}log1p(u)", "C({}sqrt(u) > 7)"])
def test_roots_and_logs_need_no_prefix(adata, term):
    plain, of_numpy = (ec.get.de(fit(adata.copy(), formula="~ group + " + term.format(np_))) for np_ in ("", "np."))
    np.testing.assert_array_equal(plain["pval"], of_numpy["pval"])


def test_a_caret_is_answered_with_the_power_sign(adata):
    with refused(adata, r"`\^` are .*`\*\*`"):
        fit(adata, formula="~ group + I(u^2)")
