import numpy as np
import openpyxl
import pandas as pd
import pytest
from browser import CHROMIUM, chromium, live_table
from PIL import Image
from playwright.sync_api import expect
from support import make_table

import equichange as ec

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")

LABELS = ["=1+1", "SEPT2", "<b>x</b>&amp;", "</script>"]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """A page with 30 equivalent genes and a single inverse one, `g30`, which is called `</script>`."""
    rng = np.random.default_rng(0)
    a, b = np.repeat([3, 5, 0], [30, 1, 169]), np.repeat([3, -5, 0], [30, 1, 169])
    tables = {"a": make_table(a + rng.uniform(-0.3, 0.3, 200)), "b": make_table(b + rng.uniform(-0.3, 0.3, 200))[:-3]}
    adata = ec.pp.combine(tables)
    adata.var["name"] = pd.Series(LABELS, adata.var_names[27:31])
    ec.tl.eci(adata, n_resamples=0, independent=True)
    table = ec.get.eci(adata)
    del adata.uns["de"]  # its figures would only add time
    path = tmp_path_factory.mktemp("page") / "report.html"
    ec.report(adata, path, gene_symbols="name")
    with chromium() as browser:
        page, faults = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        yield page, table
        assert not faults


def test_tables_sort_search_and_filter(opened):
    page, expected = opened
    table = live_table(page, "#result-1")
    genes, search = table.locator("tbody td:nth-child(2)"), table.get_by_label("Search the table")
    expect(genes).to_have_text(list(expected["gene"][:10]))
    for ascending in (True, False):  # missing values stay last
        table.get_by_text("log2 fold change, b").click()
        expect(genes.first).to_have_text(expected.sort_values("log_fc_b", ascending=ascending)["gene"].iloc[0])
    for label in LABELS:
        search.fill(label.lower())
        expect(table.locator("tbody td:nth-child(1)")).to_have_text([label])
    search.fill("")
    table.get_by_label("Call", exact=True).select_option("inverse")
    expect(genes).to_have_text(["g30"])
    table.get_by_label("Call", exact=True).select_option(index=0)
    expect(genes).to_have_count(10)


@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
def test_downloads_have_every_row_and_keep_text(opened, tmp_path):
    page, expected = opened
    table = live_table(page, "#result-1")
    for button, name in (("CSV", "t.csv"), ("Excel", "t.xlsx")):
        with page.expect_download() as download:
            table.get_by_role("button", name=button).click()
        download.value.save_as(tmp_path / name)
    text = pd.read_csv(tmp_path / "t.csv").set_index("gene").loc[expected["gene"]]
    cells = pd.read_excel(tmp_path / "t.xlsx", engine="openpyxl").set_index("gene").loc[expected["gene"]]
    for saved in (text, cells):
        np.testing.assert_allclose(saved[["log_fc_b", "padj"]], expected[["log_fc_b", "padj"]], rtol=6e-4)
    assert text.loc["g27", "symbol"] == "'=1+1"
    assert set(LABELS) <= {cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]}


@pytest.mark.parametrize("width", [1280, 375])
def test_pointing_at_a_drawn_gene_names_it(opened, width, tmp_path):
    page, _ = opened
    page.set_viewport_size({"width": width, "height": 900})
    live_table(page, "#result-1")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    image, tip = page.locator("#result-1 img"), page.locator("#result-1 .tip")
    image.screenshot(path=tmp_path / "figure.png")
    pixels = np.asarray(Image.open(tmp_path / "figure.png").convert("RGB"), int)
    # The one orange point, below the legend.
    y, x = np.argwhere(pixels[..., 0] - pixels[..., 2] > 80)[-1].tolist()
    image.hover(position={"x": x, "y": y})
    expect(tip.locator("strong")).to_have_text("</script>")
    expect(tip).to_contain_text("Call: inverse")
    image.hover(position={"x": 3, "y": 3})
    expect(tip).to_be_hidden()
