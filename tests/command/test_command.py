from argparse import Namespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import fit, make_study

import equichange as ec
from equichange._checks.errors import Message
from equichange._command.folders import without_folders
from equichange._command.wording import worded


def test_compare_chooses_by_the_number_of_tables(run, book):
    assert run("compare a.csv b.csv --names mouse rat --margin 1 -o r.xlsx") == (0, [])
    assert {"eci", "tost", "de"} <= set(book())
    called = book()["eci"].query("call == 'equivalent' and log_fc_mouse > 1")
    assert set(called["gene"]) == {f"g{i}" for i in range(20)}
    assert run("compare a.csv b.csv c.csv -o r.xlsx")[0] == 0
    assert {"replicability", "sharing", "meta", "holdout"} <= set(book())
    assert {"log_fc_a", "log_fc_c"} <= set(book()["meta"])


@pytest.mark.parametrize("matrix", ["m.tsv --samples s.csv", "m.h5ad"])
def test_run_gives_what_python_does(run, book, matrix):
    parts = {name: make_study(n_genes=80, seed=seed, counts=True) for seed, name in enumerate("xy")}
    adata = ad.concat(parts, label="line", index_unique="-")
    adata.to_df().T.to_csv("m.tsv", sep="\t")
    adata.obs[::-1].to_csv("s.csv")
    fit(adata.copy(), key_added="earlier").write_h5ad("m.h5ad")
    design = "--condition group --case case --control control --study line --block donor --covariates age"
    assert run(f"run {matrix} {design} -o r.xlsx")[0] == 0
    ec.tl.eci(fit(adata, study="line", block="donor", covariates="age"), n_resamples=0)
    np.testing.assert_allclose(book()["eci"][["log_fc_x", "padj"]], ec.get.eci(adata)[["log_fc_a", "padj"]])
    assert "earlier" not in book()


def test_run_sums_cells_and_compares_their_types(run, book):
    cells = ec.datasets.simulate_cohorts(n_donors=3, n_genes=100)
    cells[cells.obs["study"] == cells.obs["study"].iloc[0]].copy().write_h5ad("cells.h5ad")
    control = cells.obs["condition"].iloc[0]
    design = f"--condition condition --control {control} --groupby cell_type --pseudobulk donor"
    assert run(f"run cells.h5ad {design} -o r.xlsx")[0] == 0
    assert {f"log_fc_posterior_{name}" for name in cells.obs["cell_type"].unique()} <= set(book()["sharing effects"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare a.csv b.csv", "required: -o"),
        ("compare a.csv -o r.xlsx", "two or more tables"),
        ("compare a.csv a.csv -o r.xlsx", "given twice"),
        ("compare a.csv gone.csv -o r.xlsx", "no file 'gone.csv'"),
        ("compare a.csv r.xlsx -o r.xlsx", "would replace the input"),
        ("compare a.csv b.csv -o r.xlsx -o r.pdf", "must end in"),
        ("compare a.csv b.csv --names x -o r.xlsx", "a name of its own"),
        ("compare a.csv b.csv c.csv --margin 1 -o r.xlsx", "exactly two"),
        ("compare a.csv b.csv --alpha 5 -o r.xlsx", "below 1"),
        ("compare a.csv junk.h5ad -o r.xlsx", "junk.h5ad"),
        ("run junk.h5ad --condition group -o r.xlsx", "not an h5ad file"),
        ("run m.csv --condition group -o r.xlsx", "--samples"),
        ("run m.csv --samples s.csv --condition Group -o r.xlsx", "--condition must name a column of the sample sheet"),
        ("run m.csv --samples s.csv --condition group --exclude nobody -o r.xlsx", "matches no sample"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, tmp_path, line, cause):
    (tmp_path / "r.xlsx").touch()
    (tmp_path / "junk.h5ad").write_text("junk")
    study = make_study(n_genes=20)
    study.to_df().T.to_csv("m.csv")
    study.obs.to_csv("s.csv")
    before = set(tmp_path.iterdir())
    status, errors = run(line)
    assert status != 0
    assert len(errors) == 1
    assert cause in errors[0]
    assert ((tmp_path / "r.xlsx").read_text(), set(tmp_path.iterdir())) == ("", before)


def test_samples_can_be_left_out(run, book):
    adata = make_study(n_genes=40, n_case=6, n_control=6)
    adata.obs["batch"] = [3] + [1] * 11
    adata.write_h5ad("m.h5ad")
    assert run(f"run m.h5ad --condition group --case case --exclude batch=3 {adata.obs_names[-1]} -o r.xlsx")[0] == 0
    assert set(book()["de samples"]["sample"]) == set(adata.obs_names[1:-1])


@pytest.mark.parametrize(
    ("message", "command"),
    [
        (Message('Pass {@duplicates:"drop"} or {@complete:True}.'), "Pass --duplicates drop or --complete."),
        (Message("{@columns:{code}}, {@log_base:np.e}", code={"se": None}), "--columns se=, --log-base e"),
        (Message("Use {@mask_obs} or {@studies=}."), "Use --exclude or Python's `studies=`."),
        (
            Message("{@tl.de} failed. {@obs:{column!r}} is empty.", column="a"),
            "The fit failed. The column 'a' is empty.",
        ),
        (Message("There is no {label!r}.", label="`log_base` {@obs}"), "There is no '`log_base` {@obs}'."),
    ],
)
def test_messages_name_the_options(message, command):
    assert worded(message, {"duplicates", "complete", "columns", "log_base", "exclude"}) == command


@pytest.mark.parametrize("command", ["", "compare", "run", "screen", "dose", "report"])
def test_help(run, command):
    assert run(f"{command} --help") == (0, [])


def test_the_report_holds_no_folders(run, book, tmp_path):
    (folder := tmp_path / "private").mkdir()
    for name in "ab":
        (tmp_path / f"{name}.csv").rename(folder / f"{name}.csv")
    (folder / "sets.gmt").write_text("first\t\t" + "\t".join(f"g{i}" for i in range(20)))
    assert run(f"compare {folder}/a.csv ./private//b.csv --gene-sets={folder}/sets.gmt -o{tmp_path}/r.xlsx")[0] == 0
    summary = book()["Summary"].to_csv()
    assert "equichange compare a.csv b.csv --gene-sets=sets.gmt -or.xlsx" in summary
    assert "private" not in summary
    assert without_folders(f"In {str(folder / 'a.csv')!r}.", Namespace(inputs=[folder / "a.csv"])) == "In 'a.csv'."


def test_tests_of_cells_need_an_option(run):
    for name in "ab":
        table = ec.io.read_de(f"{name}.csv")[["gene", "log_fc", "pval"]]
        table.set_axis(["gene", "avg_log2FC", "p_val"], axis=1).to_csv(f"{name}.csv", index=False)
    status, errors = run("compare a.csv b.csv -o r.xlsx")
    assert status == 1
    assert errors[0].endswith("pass --allow-cells.")
    assert run("compare a.csv b.csv --allow-cells -o r.xlsx")[0] == 0


@pytest.mark.parametrize("n_lost", [0, 1])
def test_summed_donors_in_both_conditions_are_paired(run, book, n_lost):
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"group": np.repeat(["case", "control"], 50), "donor": np.tile(list("vwxyz"), 20)})
    level = (
        4 + rng.normal(0, 1, (5, 200))[np.tile(range(5), 20)] + np.outer(obs["group"] == "case", np.arange(200) < 20)
    )
    cells = ad.AnnData(rng.poisson(2**level), obs=obs.rename(index=str))
    exclude = cells.obs_names[(obs["donor"] == "v") & (obs["group"] == "case")][: 10 * n_lost]
    cells[~cells.obs_names.isin(exclude)].copy().write_h5ad("cells.h5ad")
    assert run("run cells.h5ad --condition group --case case --pseudobulk donor -o r.xlsx")[0] == 0
    called = book()["de"].query("padj < 0.05 and log_fc > 0.5")["gene"].astype(int)
    assert set(called) == set(range(20))
