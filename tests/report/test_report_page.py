"""The page as its readers use it, in Chromium, and once in Firefox."""

import json
import re
from contextlib import contextmanager
from xml.etree import ElementTree

import anndata as ad
import numpy as np
import openpyxl
import pandas as pd
import pytest
from browser import CHROMIUM, FIREFOX, chromium, firefox
from playwright.sync_api import expect
from scipy import stats
from support import fit, make_study

import equichange as ec
from equichange._report import html
from equichange._report.packing import packed_table

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
expect.set_options(timeout=30_000)

LABELS = ["=1+1", "SEPT2", "<b>x</b>&amp;", "</script>"]
LONG_SET = "HALLMARK_EPITHELIAL_MESENCHYMAL_TRANSITION"
ALL_DRAWN = "() => !document.querySelector(':is([data-figure], [data-table]):not(.drawn, details *)')"
# What the page reads back of a table, with genes by name, and numbers as text since JSON has no NaN.
READ_TABLE = """async (name) => {
  const rows = await recordsWhere(contents.tables.find((table) => table.name === name));
  return JSON.stringify(rows.map((row) => ({ ...row, gene: contents.genes.ids[row.gene] })));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def opened(browser, path):
    """Open a page without a connection. Any error, or request for another file, fails the test."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or faults.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_function(ALL_DRAWN)
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def adata():
    """Two studies with 30 equivalent genes and one inverse, `</script>`. In Varambally, one sample is an outlier."""
    rng, studies = np.random.default_rng(0), {}
    for name, sign in (("Welsh", 1), ("Varambally", -1)):
        values = rng.normal(8, 0.3, (12, 200))
        values[:6] += np.repeat([3, 5 * sign, 0], [30, 1, 169])
        values[0] += rng.normal(0, 3, 200) * (sign < 0)
        obs = pd.DataFrame({"group": np.repeat(["case", "control"], 6)}, [f"{name}{at}" for at in range(12)])
        studies[name] = ad.AnnData(values, obs, pd.DataFrame(index=[f"g{at}" for at in range(200)]))
    studies["Varambally"] = studies["Varambally"][:, :-3].copy()
    adata = fit(ec.pp.combine(studies))
    names = dict(zip(["g27", "g28", "g29", "g30"], LABELS, strict=True)) | {"g1": "PARP1", "g2": "ARG1", "g100": "AR"}
    adata.var["name"] = [names.get(gene, f"S{gene[1:]}") for gene in adata.var_names]
    ec.tl.eci(adata, n_resamples=0)
    ec.tl.meta(adata, effect="log_fc")
    ec.tl.enrich(adata, {LONG_SET: [f"g{at}" for at in range(20)]}, method="ora")
    return adata


@pytest.fixture(scope="module")
def path(adata, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    ec.report(adata, path, gene_symbols="name")
    return path


@pytest.fixture(scope="module")
def shared_page(browser, path):
    with opened(browser, path) as page:
        yield page


@pytest.fixture
def page(shared_page):
    yield shared_page
    shared_page.evaluate("dialog.close()")
    shared_page.set_viewport_size({"width": 1280, "height": 900})


def section(page, title):
    return page.locator("main > section", has=page.locator("h2", has_text=title))


def search(page, text):
    page.get_by_role("combobox", name="Find a gene").fill(text)
    page.keyboard.press("Enter")
    page.locator("dialog[open] .body[aria-busy=false]").wait_for()
    return page.locator("dialog")


def saved(page, button, path):
    with page.expect_download() as download:
        button.click()
    download.value.save_as(path)
    return path


def read_table(page, name):
    return pd.DataFrame(json.loads(page.evaluate(READ_TABLE, name)))


def test_the_page_has_the_getters_numbers_and_their_intervals(page, adata):
    expected, shown = ec.get.de(adata).dropna(subset="pval"), read_table(page, "de")
    assert shown[["study", "gene"]].to_numpy().tolist() == expected[["study", "gene"]].to_numpy().tolist()
    columns = ["log_fc", "se", "pval", "padj"]
    np.testing.assert_allclose(shown[columns], expected[columns], rtol=5.1e-4)
    interval = stats.t.interval(0.95, expected["df"], expected["log_fc"], expected["se"])
    np.testing.assert_allclose(shown[["ci_low", "ci_high"]].T, interval, atol=2e-3)
    wide = expected.pivot(index="gene", columns="study", values="log_fc")
    pooled = read_table(page, "meta")
    np.testing.assert_allclose(pooled["log_fc_Varambally"], wide.loc[pooled["gene"], "Varambally"], rtol=5.1e-4)


def test_a_gene_opens_with_its_estimates_and_samples(page, adata):
    window = search(page, "</SCRIPT>")
    expect(window.locator("h2")).to_have_text("</script> g30")
    expect(window.locator(".summary")).to_have_text("Up in Welsh. Down in Varambally.")
    expect(window.locator(".body > *").first).to_contain_text("inverse")
    expect(window.locator("svg").first).to_contain_text("Average")
    values = ec.get.gene_values(adata, "g30").set_index("sample")["value"]
    window.locator(".chart").nth(1).focus()
    for _ in values:
        page.keyboard.press("ArrowRight")
        tip = window.locator(".tip").nth(1).inner_text()
        assert float(tip.split()[-1]) == pytest.approx(values.pop(tip.split(",")[0]), abs=0.08)
    assert values.empty


def test_exact_names_come_first(page):
    page.get_by_role("combobox", name="Find a gene").fill("ar")
    expect(page.locator("#suggestions li")).to_have_text(["AR · g100", "ARG1 · g2", "PARP1 · g1"])
    table = section(page, "Each study by itself").locator(".table")
    table.get_by_role("searchbox").fill("AR")
    expect(table.locator("tbody th button")).to_have_text(["AR", "AR", "ARG1", "ARG1", "PARP1", "PARP1"])
    table.locator("tbody th button").first.click()
    expect(page.locator("dialog h2")).to_have_text("AR g100")
    page.keyboard.press("Escape")
    table.get_by_role("searchbox").fill("")


def test_a_study_is_not_said_to_be_absent(page):
    page.get_by_role("combobox", name="Find a gene").fill("welsh")
    page.keyboard.press("Enter")
    expect(page.locator("form [role=status]")).to_contain_text("Welsh is a study")


def test_a_pasted_list_narrows_every_table(page):
    window = search(page, "sept2, g1;\tunknown")
    expect(window.locator(".warning")).to_have_text("Not in this data: unknown.")
    expect(window.locator("svg")).to_contain_text("PARP1")
    page.keyboard.press("Escape")
    genes = page.locator("#result-1 tbody th")
    expect(genes).to_have_count(2)
    assert {name.strip() for name in genes.all_inner_texts()} == {"SEPT2", "PARP1"}
    page.get_by_role("button", name="Show all genes").click()
    expect(genes).to_have_count(10)


def test_tables_sort_and_filter(page, adata):
    table, expected = page.locator("#result-1 .table"), ec.get.eci(adata)
    genes = table.locator("tbody td:last-child")
    expect(genes).to_have_text(list(expected["gene"][:10]))
    for ascending in (True, False):  # missing values stay last
        table.get_by_role("button", name="log2 fold change, Varambally").click()
        expect(genes.first).to_have_text(expected.sort_values("log_fc_b", ascending=ascending)["gene"].iloc[0])
    table.get_by_label("Call", exact=True).select_option("inverse")
    expect(table.locator("tbody th")).to_have_text(["</script>"])
    table.get_by_label("Call", exact=True).select_option(index=0)
    table.get_by_text("Filter by where genes are called").click()
    de = ec.get.de(adata).query("padj < 0.05")
    wanted = {*de.query("study == 'Welsh' and log_fc > 0")["gene"]} & {
        *de.query("study == 'Varambally' and log_fc < 0")["gene"]
    }
    table.get_by_label("Call in Welsh").select_option("up")
    table.get_by_label("Call in Varambally").select_option("down")
    expect(genes).to_have_count(len(wanted))
    assert "g30" in wanted == set(genes.all_inner_texts())
    for study in ("Welsh", "Varambally"):
        table.get_by_label(f"Call in {study}").select_option("any")


@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
def test_downloads_have_every_row_and_keep_text(page, adata, tmp_path):
    table, expected = page.locator("#result-1 .table"), ec.get.eci(adata)
    text = pd.read_csv(saved(page, table.get_by_role("button", name="CSV"), tmp_path / "t.csv"))
    book = saved(page, table.get_by_role("button", name="Excel"), tmp_path / "t.xlsx")
    for rows in (text, pd.read_excel(book, engine="openpyxl")):
        rows = rows.set_index("gene").loc[expected["gene"]]
        np.testing.assert_allclose(rows[["log_fc_Varambally", "padj"]], expected[["log_fc_b", "padj"]], rtol=6e-4)
    assert text.set_index("gene").loc["g27", "symbol"] == "'=1+1"
    assert set(LABELS) <= {cell.value for cell in openpyxl.load_workbook(book).active["A"]}


def test_points_have_names(page):
    figure = page.locator("#result-1 .figure")
    figure.locator("[aria-label=dot] circle[fill='#D55E00']").hover(force=True)
    expect(figure.locator(".tip")).to_contain_text("</script>")
    expect(figure.locator(".tip")).to_contain_text("Call: inverse")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("dialog h2")).to_have_text("</script> g30")
    # The outlier is named without being asked.
    expect(page.locator("#studies svg", has_text="Varambally")).to_contain_text("Varambally0")


def test_figures_and_methods_are_fit_for_a_paper(page, tmp_path):
    figure = page.locator("#result-1 .figure")
    svg = ElementTree.parse(saved(page, figure.get_by_role("button", name="SVG"), tmp_path / "f.svg"))
    assert "Welsh: log2 fold change" in svg.getroot().itertext()
    pdf = saved(page, figure.get_by_role("button", name="PDF"), tmp_path / "f.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Subtype /Image" not in pdf
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy the methods").click()
    expect(page.locator("#methods [role=status]")).to_have_text("Copied.")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(page.locator("#methods p").first.text_content())
    assert "Smyth G. K. (2004)" in copied


def test_on_a_phone_everything_is_in_reach(page):
    page.set_viewport_size({"width": 390, "height": 800})
    sets = section(page, "Gene sets")
    expect(sets.locator("svg")).to_have_attribute("width", "362")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert LONG_SET in sets.locator("svg").text_content()
    assert sets.locator("tbody th div").evaluate("name => name.scrollWidth <= name.clientWidth")
    table = section(page, "Each study by itself").locator(".table")
    expect(table.locator(".cue")).to_contain_text("more columns")
    table.locator(".scroll").evaluate("scroller => scroller.scrollTo(5000, 0)")
    expect(table.locator(".cue")).to_have_text("")
    expect(table.locator("tbody th").first).to_contain_text("Welsh")
    assert 0 <= table.locator("tbody th .where").first.bounding_box()["x"] < 100


def test_tab_reaches_every_control_and_focus_shows(page):
    controls = page.locator("#result-1 :is(input, select, button, summary, .chart, .scroll):visible:not(.cue *)")
    controls.first.focus()
    page.keyboard.press("Shift+Tab")
    controls.evaluate_all("""controls => {
      window.unseen = new Set(controls);
      for (const one of controls) one.onkeyup = () => getComputedStyle(document.activeElement).outlineStyle === "solid"
        && unseen.delete(document.activeElement);
    }""")
    n_controls = controls.count()
    assert n_controls > 30
    for _ in range(n_controls):
        page.keyboard.press("Tab")
    assert page.evaluate("[...unseen].map((one) => one.outerHTML)") == []


def test_every_kind_of_result_is_drawn(browser, every_result, tmp_path):
    ec.report(every_result, tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        expect(page.locator(".panel:not(:has(svg))")).to_have_count(0)
        expect(page.locator("[id^=result-]:not(:has(svg))")).to_have_count(0)
        expect(page.locator("svg", has_text="NaN")).to_have_count(0)
        gene = ec.get.benchmark_dose(every_result).query("status == 'fitted'")["gene"].iloc[0]
        window = search(page, gene)
        expect(window.locator("svg", has_text="Benchmark dose")).to_have_count(1)
        assert window.locator("svg:has([aria-label=line] path)", has_text="log2 expression").count() >= 2
        window.get_by_role("button", name="Close").click()
        expect(search(page, " ".join(every_result.var_names[:3])).locator("h2")).to_contain_text("3 of 3 names")


def test_a_screen_leads_with_its_strongest_and_opens_any_gene(browser, tmp_path):
    cells = ec.datasets.simulate_screen(n_perturbations=4, n_genes=100, n_controls=300)
    ec.tl.screen(cells, "target", control="non-targeting", guide="guide")
    ec.report(cells, tmp_path / "r.html")
    quiet = ec.get.de(cells).groupby("gene")["padj"].min().idxmax()
    with opened(browser, tmp_path / "r.html") as page:
        expect(page.locator("#findings h3")).to_contain_text(["How much", "Overall likeness", "Check of the guides"])
        expect(search(page, quiet).locator("[aria-label=dot] circle")).to_have_count(4)


def test_a_time_course_is_drawn_through_its_means(browser, tmp_path):
    hours = np.repeat([0, 2, 8], 3)
    values = np.random.default_rng(0).normal(8, 0.1, (9, 100))
    values[:, 0] += np.repeat([0, 4, 1], 3)
    adata = ad.AnnData(values, pd.DataFrame({"hours": hours}).rename(index=str))
    ec.tl.de(adata, "hours", control=0)
    ec.report(adata, tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        line = search(page, "0").locator("[aria-label=line] path").get_attribute("d")
    x, y = np.array(re.findall(r"[\d.]+", line), float).reshape(-1, 2).T
    means = values[:, 0].reshape(3, 3).mean(axis=1)
    assert (x[1] - x[0]) / (x[2] - x[0]) == pytest.approx(2 / 8, abs=0.01)
    assert (y[2] - y[0]) / (y[1] - y[0]) == pytest.approx((means[2] - means[0]) / (means[1] - means[0]), abs=0.01)


def test_extreme_numbers_reach_the_page(page):
    decimals = [0, -1e-300, 9.9996, 0.99995, -123456.7, 1e300, np.inf, -np.inf, np.nan]
    rows = pd.DataFrame({"decimals": decimals, "counts": [0, 1, 2, 3, 4, 5, 6, 12_345_678, np.nan]})
    table = json.dumps(packed_table(rows, pd.Index([])), default=lambda blob: blob.text)
    read = """async (table) => {
      for (const { blob } of table.columns) document.body.append(element("template", { id: `blob-${blob}` }, blob));
      return [...(await columnsOf(table)).values()].map((values) => Array.from(values, String));
    }"""
    shown = np.array(page.evaluate(read, json.loads(table)), float)
    np.testing.assert_allclose(shown[0], decimals, rtol=5e-4)
    np.testing.assert_array_equal(shown[1], rows["counts"])


def test_a_gene_that_was_left_out_says_so(browser, tmp_path, monkeypatch):
    adata = fit(make_study(n_genes=2000))
    monkeypatch.setattr(html, "DATA_BYTES", 20_000)
    ec.report(adata, tmp_path / "r.html")
    genes = ec.get.de(adata)["gene"]
    with opened(browser, tmp_path / "r.html") as page:
        expect(search(page, genes.iloc[0]).locator("svg")).to_have_count(2)
        page.keyboard.press("Escape")
        window = search(page, genes.iloc[-1])
        expect(window.locator("svg")).to_contain_text("no call; left out")
        expect(window).to_contain_text("This gene is not among them")


@pytest.mark.skipif(FIREFOX is None, reason="needs Firefox")
def test_firefox_finds_draws_and_saves(path, page, tmp_path):
    (tmp_path / "user.js").write_text(
        f'user_pref("browser.download.folderList", 2); user_pref("browser.download.dir", {json.dumps(str(tmp_path))});'
    )
    with firefox(tmp_path) as send:
        context = send("browsingContext.create", type="tab")["context"]

        def run(script):
            answer = send("script.evaluate", expression=script, target={"context": context}, awaitPromise=True)
            assert answer["type"] == "success", answer
            return answer["result"].get("value")

        def wait_for(test):
            run(f"(async () => {{ while (!({test})) await new Promise((resolve) => setTimeout(resolve, 50)); }})()")

        send("browsingContext.navigate", context=context, url=path.as_uri(), wait="complete")
        wait_for(f"({ALL_DRAWN})()")
        assert run("document.querySelectorAll('.panel:not(:has(svg))').length") == 0
        assert run(f"({READ_TABLE})('de')") == page.evaluate(READ_TABLE, "de")
        run("document.querySelector('form input').focus()")
        # The last key is Enter.
        keys = [{"type": kind, "value": key} for key in "sept2\ue007" for kind in ("keyDown", "keyUp")]
        send("input.performActions", context=context, actions=[{"type": "key", "id": "keys", "actions": keys}])
        wait_for("document.querySelector('dialog[open] .body[aria-busy=false]')")
        assert run("dialog.querySelector('.summary').textContent") == "Up in Welsh, Varambally."
        assert run("dialog.querySelectorAll('svg')[1].querySelectorAll('[aria-label=dot] circle').length") == 24
        run("dialog.querySelector('[aria-label$=PDF]').click()")
        for _ in range(600):
            if any(pdf.read_bytes().endswith(b"%%EOF") for pdf in tmp_path.glob("SEPT2*.pdf")):
                break
            run("new Promise((resolve) => setTimeout(resolve, 50))")
        else:
            pytest.fail("Firefox saved no PDF.")
