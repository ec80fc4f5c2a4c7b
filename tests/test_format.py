"""A file of format 1, with every kind of result, must stay readable."""

import anndata as ad
import pandas as pd
import pytest
from support import FIXTURES, saved_and_read

import equichange as ec

PAIR = ["a/logs", "b\\counts"]
ARGUMENTS = {
    "gene_values": {"gene": "g7"},
    "dose_values": {"gene": "g7"},
    "gene": {"gene": "g7"},
    "forest": {"gene": "g7"},
    "dose_curve": {"gene": "g7"},
    "sdef_genes": {"rule": "T_max"},
    "dotplot": {"key": "eci_by_type"},
}
TABLES = [
    *((name, ARGUMENTS.get(name, {})) for name in ec.get.__all__),
    *(("de", {"key": key}) for key in ("rbm", "sam", "ratios", "by_type")),
    ("eci", {"key": "eci_by_type"}),
]


def summary(table):
    """The shape and the sum of the finite numbers: enough to notice a lost row, column or value."""
    numbers = table.select_dtypes("number").astype(float)
    return [*table.shape, numbers[numbers.abs() < 1e30].sum().sum()]


@pytest.fixture(scope="module")
def adata():
    return ad.read_h5ad(FIXTURES / "format_1.h5ad")


@pytest.mark.parametrize(("name", "arguments"), TABLES)
def test_every_getter_returns_what_was_stored(adata, name, arguments):
    expected = pd.read_csv(FIXTURES / "format_1.csv", index_col=0).loc[f"{name} {arguments.get('key', '')}".strip()]
    assert summary(getattr(ec.get, name)(adata, **arguments)) == pytest.approx(list(expected), rel=1e-6)


@pytest.mark.parametrize("name", ec.pl.__all__)
def test_every_plot_draws(adata, name):
    drawn = getattr(ec.pl, name)(adata, **ARGUMENTS.get(name, {}), show=False)
    for ax in drawn if isinstance(drawn, list) else [drawn]:
        assert ax.has_data()
    ax.figure.canvas.draw()


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_it_can_be_saved_again_and_built_on(adata, kind, tmp_path):
    again = saved_and_read(adata.copy(), tmp_path, kind)
    ec.tl.eci(again, PAIR)
    columns = ["gene", "eci", "pval", "padj", "call"]
    pd.testing.assert_frame_equal(ec.get.eci(again)[columns], ec.get.eci(adata)[columns], check_dtype=False)
    assert len(ec.get.enrich(again)) == 2
