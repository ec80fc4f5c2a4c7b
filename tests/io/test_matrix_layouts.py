"""Which columns are samples, and which rows are genes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from equichange.io import read_geo, read_matrix
from equichange.io._table import values

RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame(RNG.poisson(RNG.uniform(50, 500, (40, 1)), (40, 3)), [f"g{i}" for i in range(40)], list("abc"))
ENTREZ = RNG.choice(90_000, 40, replace=False)


def with_columns(*names):
    return pd.DataFrame({"id": COUNTS.index} | {name: COUNTS["a"].to_numpy() + i for i, name in enumerate(names)})


@pytest.mark.parametrize(
    "name", ["chr_name", "Chromosome/scaffold name", "Gene start (bp)", "N.Proteotypic.Sequences", "Precursor.Charge"]
)
def test_numbers_that_describe_a_gene(name):
    assert list(read_matrix(with_columns(name, "N1", "T")).obs_names) == ["N1", "T"]


@pytest.mark.parametrize("name", ["NCBI_ID", "MGI ID", "baseMean", "lfcSE", "padj", "tx_count"])
def test_one_annotation_among_the_samples(name):
    adata = read_matrix(with_columns("P", "T", "WT_ID", name))
    assert (list(adata.obs_names), list(adata.var)) == (["P", "T", "WT_ID"], [name])


@pytest.mark.parametrize("names", [["WT_count", "Tx_count"], ["WT_count", "KO"]])
def test_samples_that_end_in_count(names):
    assert list(read_matrix(with_columns("exon_count", *names)).obs_names) == names


@pytest.mark.parametrize(
    ("patterns", "values", "read"),
    [
        (["{} Intensity", "{} MaxLFQ Unique Intensity", "{} MaxLFQ Intensity", "{} Spectral Count"], None, 2),
        (["{} MaxLFQ Intensity", "{} Total Intensity", "{} Intensity"], "Intensity", 2),
        (["iBAQ peptides", "iBAQ", "iBAQ {}"], "iBAQ", 2),
        (["iBAQ peptides", "iBAQ", "iBAQ {}"], None, 2),
        (["{}_fpkm", "{}_tpm"], None, 1),
        (["{}_fpkm", "{}"], None, 1),
    ],
)
def test_one_quantity_per_sample(patterns, values, read):
    frame = with_columns(*dict.fromkeys(pattern.format(sample) for pattern in patterns for sample in ("wt", "wt IFN")))
    adata = read_matrix(frame, values=values)
    assert list(adata.obs_names) == ["wt", "wt IFN"]
    assert_array_equal(adata.X[0], frame[patterns[read].format("wt")])


def test_a_quantity_among_its_variants():
    frame = with_columns("pme_TPM", "TPM", "TPM_ci_lower_bound", "IsoPct_from_pme_TPM")
    assert_array_equal(read_matrix(frame, values="TPM").X, [frame["TPM"]])


def test_samples_are_named_by_the_part_of_the_path_that_differs():
    frame = with_columns("ensembl/x1/star/Aligned.out.bam", "ensembl/x2/star/Aligned.out.bam")
    assert list(read_matrix(frame).obs_names) == ["x1", "x2"]


def test_decoys_and_a_huge_cell(write):
    rows = [f"P1\tA\t5\t6\t\t{'1;' * 100_000}", "P2\tB\t5\t6\t+\t", "REV__P3\tC\t1\t2\t\t", "CON__P4\tD\t1\t2\t\t"]
    path = write("\n".join(["Protein IDs\tGene names\tIntensity a\tIntensity b\tDecoy\tMS/MS IDs", *rows]))
    assert list(read_matrix(path).var_names) == ["P1"]
    assert list(read_matrix(path, gene="Gene names").var_names) == ["A"]


def test_totals(caplog):
    names = ["Total reads", "N.noFeature", "X__no_feature", "spike-in sum", "Total cholesterol", "SUM1"]
    frame = pd.concat([pd.DataFrame(7, names, COUNTS.columns), COUNTS])
    assert list(read_matrix(frame).var_names) == [*names[4:], *COUNTS.index]
    assert "'Total reads', 'N.noFeature'" in caplog.text
    assert read_matrix(pd.concat([COUNTS, COUNTS.sum().to_frame("Gesamt").T])).n_vars == len(COUNTS)


@pytest.mark.parametrize("mark", ".,")
def test_one_number_in_the_thousands_far_down(write, monkeypatch, mark):
    monkeypatch.setattr(values, "_EVIDENCE", 1)
    text = "gene;a;b\n" + "".join(f"g{i};{i};7\n" for i in range(300))
    assert read_matrix(write(f"{text}last;1{mark}467;800\n")).X[0, -1] == 1467
    assert read_matrix(write(f"{text}last;1{mark}467;2\n")).X[0, -1] == 1.467


@pytest.mark.parametrize("header", ["Table S3: reads,17,4,9", "Zaehlung,101,205,207", "T2,1,2,3"])
def test_a_title_beside_numbered_samples(write, header):
    adata = read_matrix(write(header + "\n" + COUNTS.to_csv(header=False)))
    assert list(adata.obs_names) == header.split(",")[1:]
    assert_array_equal(adata.X.T, COUNTS)


def test_a_header_that_lacks_a_sample(write):
    body = COUNTS.to_csv(header=False)
    sheet = pd.DataFrame({"sample": list("abc")})
    for heading, samples in (("Geneid", None), ("Gene", None), ("miRNA", None), ("thing", sheet)):
        with pytest.raises(ValueError, match=f"one name fewer.*'{heading}'"):
            read_matrix(write(f"{heading},a,b\n{body}"), samples=samples)
    from_r = COUNTS.assign(GeneID=ENTREZ)[["GeneID", *"abc"]].to_csv()[1:]
    assert_array_equal(read_matrix(write(from_r)).X.T, COUNTS)


def test_a_short_header_with_an_unknown_heading(write):
    body = COUNTS.to_csv(header=False)
    with pytest.raises(ValueError, match=r"one name fewer.*'Cluster'"):
        read_matrix(write(f"Cluster,S1,S3\n{body}"))
    with pytest.raises(ValueError, match=r"one name fewer.*'remark'"):
        read_matrix(write("gene,remark,S1,S3\n" + body.replace("g", "g,text")))
    # R's own headers
    for header in ("S1,S2,S3", "Input,IP1,IP2", "liver,liver2,liver3", "liver,lung,gut", "A549,S1,S2"):
        assert list(read_matrix(write(f"{header}\n{body}")).obs_names) == header.split(",")
    assert list(read_matrix(write(f"Length,S1,S2\n{body}")).var) == ["Length"]
    path, names = write(f"liver,S1,S2\n{body}"), ["liver", "S1", "S2"]
    assert_array_equal(read_matrix(path, samples=pd.DataFrame({"sample": names})).X.T, COUNTS)
    assert_array_equal(read_matrix(path, values=names).X.T, COUNTS)


@pytest.mark.parametrize("again", ["id", "id.{}", "id...{}", "id_{}"])
def test_files_pasted_side_by_side(write, again):
    def pasted(last):
        columns = [ENTREZ, COUNTS["a"], ENTREZ, COUNTS["b"], last, COUNTS["c"]]
        header = ["id", "a", again.format(1), "b", again.format(2), "c"]
        return write(pd.DataFrame(np.transpose(columns), columns=header).to_csv(index=False))

    adata = read_matrix(pasted(ENTREZ))
    assert_array_equal(adata.X.T, COUNTS)
    assert adata.var.columns.empty
    with pytest.raises(ValueError, match="lists the genes again"):
        read_matrix(pasted(ENTREZ[::-1]))
    assert list(read_matrix(with_columns("id_1", "id_2")).obs_names) == ["id_1", "id_2"]


def test_gct(write):
    text = (
        "#1.3\n2\t2\t2\t1\nid\tpr_is_lm\tname\t1\t2\ndose\tna\tna\t0\t10\n7157\t1\tTP53\t1.5\t2\n672\t0\tBRCA1\t3\t4\n"
    )
    adata = read_matrix(write(text))
    assert adata.to_df().to_dict() == {"7157": {"1": 1.5, "2": 2}, "672": {"1": 3, "2": 4}}
    assert (list(adata.obs["dose"]), list(adata.var)) == ([0, 10], ["pr_is_lm", "name"])
    old = read_matrix(write("#1.2\t\t\t\n1\t2\t\t\nName\tDescription\tStart\tb\nA\tna\t1\t2\n"))
    assert old.to_df().to_dict() == {"A": {"Start": 1, "b": 2}}
    with pytest.raises(ValueError, match="cut off"):
        read_matrix(write(text[: text.index("672")]))


def test_geo_keeps_every_characteristic_and_notices_a_cut(write):
    lines = [f"!Sample_characteristics_ch1\t{key}: {key}{i}\t{key}: x" for i, key in enumerate(["a", "a", "a_2"])]
    text = "\n".join([*lines, "!series_matrix_table_begin", "ID_REF\tGSM1\tGSM2", "p1\t1.5\t2.5", "p2\t3.5\t4.5\n"])
    obs = read_geo(write(text + "!series_matrix_table_end")).obs
    assert obs.loc["GSM1"].to_dict() == {"a": "a0", "a_3": "a1", "a_2": "a_22"}
    for cut in (text, text[:-2], text[:-6]):
        with pytest.raises(ValueError, match="cut off"):
            read_geo(write(cut))


@pytest.mark.parametrize("separator", [",", ", "])
@pytest.mark.parametrize("between", ["\n\n", "\r\r\n", "\n,,\n"])
def test_a_long_file_with_empty_lines_and_padding_keeps_its_values_and_line_numbers(tmp_path, separator, between):
    rows, path = [["gene", "a", "b"], *([f"G{i}", str(i), str(2 * i)] for i in range(3000))], tmp_path / "long.csv"
    path.write_text(between.join(map(separator.join, rows)), newline="")
    adata = read_matrix(path)
    assert adata.var_names.tolist() == [row[0] for row in rows[1:]]
    assert_array_equal(adata.X, np.outer([1, 2], np.arange(3000)))

    rows[2000][2] = "many"
    path.write_text(between.join(map(separator.join, rows)), newline="")
    with pytest.raises(ValueError, match="'many' in line 4001, column 'b'"):
        read_matrix(path)


@pytest.mark.parametrize(("thousands", "mark"), [(",", "."), (".", ","), (" ", ","), ("'", ".")])
def test_a_separator_of_thousands_goes_only_from_numbers_that_it_groups(tmp_path, thousands, mark):
    path, numbers = tmp_path / "grouped.tsv", COUNTS * 4321.25
    texts = numbers.map("{:,.2f}".format).map(lambda text: text.translate(str.maketrans(",.", thousands + mark)))
    texts.to_csv(path, sep="\t")
    assert_array_equal(read_matrix(path).X, numbers.T)
    texts.iloc[30, 1] = f"12{thousands}34{mark}5"
    texts.to_csv(path, sep="\t")
    with pytest.raises(ValueError, match="line 32, column 'b' is not a number"):
        read_matrix(path)
