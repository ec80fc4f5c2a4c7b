"""Matrices, sample sheets and GEO's series."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from support import external, saved_and_read

from equichange.io import read_geo, read_matrix

CLEAN = "gene,c1,c2,t1\nISG15,5,7,1480\nIFNβ,0,1,25\nACTB,9000,12345,8700\n"
VALUES = [[5, 0, 9000], [7, 1, 12345], [1480, 25, 8700]]
SHEET = "sample,condition,dose\nt1,drug,0.5\nc1,vehicle,0\nc2,vehicle,0\n"


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "semicolons": CLEAN.replace(",", ";").replace(";5;", ";5,0;"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "unnamed genes": CLEAN[4:],
    "short header": CLEAN[5:],
    "short header saved by excel": CLEAN[5:].replace("t1", "t1,"),
    "title": "Table S1,,,\n\n" + CLEAN,
    "footnote and total": CLEAN + "Total,9005,12353,10205\nRaw counts of reads,,,\n",
    "counters": CLEAN + "__no_feature,1,2,3\nambiguous,4,5,6\n",
    "thousands": CLEAN.replace("12345", '"12,345.0"'),
    "genes last": "\n".join(",".join([*line.split(",")[1:], line.split(",")[0]]) for line in CLEAN.splitlines()),
    "row numbers": "\n".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_result(write, form):
    adata = read_matrix(write(FORMS[form]), samples=write(SHEET, "samples.csv"))
    assert_array_equal(adata.X, VALUES)
    assert adata.X.dtype == np.int64
    assert list(adata.var_names) == ["ISG15", "IFNβ", "ACTB"]
    assert adata.obs["dose"].to_dict() == {"c1": 0, "c2": 0, "t1": 0.5}
    assert adata.var.columns.empty


def test_workbooks_and_frames(write, tmp_path):
    frame, sheet = pd.read_csv(write(CLEAN)), pd.read_csv(write(SHEET, "samples.csv"))
    frame.to_excel(tmp_path / "matrix.xlsx", startrow=2, startcol=1, index=False)
    sheet.to_excel(tmp_path / "samples.xlsx", index=False)
    for source, samples in ((tmp_path / "matrix.xlsx", tmp_path / "samples.xlsx"), (frame, sheet.set_index("sample"))):
        adata = read_matrix(source, samples=samples)
        assert_array_equal(adata.X, VALUES)
        assert list(adata.obs["condition"]) == ["vehicle", "vehicle", "drug"]
        assert list(adata.var_names) == list(frame["gene"])


@pytest.mark.parametrize("odd", ["", ",,", "# a,1,2", "---,---,---", "Note: raw counts", '"x\ny", "3",4,'])
def test_an_irregular_line_among_thousands(write, odd):
    lines = ["gene,a,b", *(f"g{i},{i},{2 * i}" for i in range(9000))]
    lines.insert(6000, odd)
    adata = read_matrix(write("\n".join(lines)))
    if "x\ny" in odd:
        assert adata[:, "x\ny"].X.tolist() == [[3], [4]]
    np.testing.assert_array_equal(adata[:, adata.var_names != "x\ny"].X, np.outer([1, 2], range(9000)))
    place = f"line {len(lines) + odd.count(chr(10)) + 1}, column 'b'"
    with pytest.raises(ValueError, match=place):
        read_matrix(write("\n".join([*lines, "last,1,many"])))


def test_a_long_matrix_is_read_exactly(write):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)), columns=["101", "102", "103"])
    frame = frame.set_axis([f"g{i}" for i in range(900)]).mask(frame.to_numpy() > 2)
    frame.iloc[:300, 1] = np.nan
    assert_frame_equal(read_matrix(write(frame.to_csv(na_rep="NA"))).to_df().T, frame, check_exact=True)


def test_marks_that_may_set_off_thousands(write):
    counts = np.random.default_rng(0).integers(0, 3000, 400)

    def read(cells):
        return read_matrix(write("gene;s\n" + "".join(f"g{i};{cell}\n" for i, cell in enumerate(cells)))).X[0]

    for mark in ".,":
        assert_array_equal(read([f"{count:,}".replace(",", mark) for count in counts]), counts)
        assert_array_equal(
            read([f"{1 + count / 1000:.3f}".replace(".", mark) for count in counts]).round(3),
            (1 + counts / 1000).round(3),
        )
    with pytest.raises(ValueError, match=r"'1,234'.*thousands or decimals"):
        read(["12", "1,234"])


def test_featurecounts(write, tmp_path):
    lines = [
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"',
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tout/a_1.bam\tout/a_10.bam",
        "7157\t17\t100\t900\t-\t801\t3\t4",
        "672\t17\t1000\t1900\t+\t901\t5\t6",
        "60\t7;7\t1;50\t20;90\t+;+\t61\t7\t8",
    ]
    adata = read_matrix(write("\n".join(lines)), samples=pd.DataFrame({"id": ["A-10", "A-1"], "age": [70, 20]}))
    adata = saved_and_read(adata, tmp_path)
    assert_array_equal(adata.X, [[3, 5, 7], [4, 6, 8]])
    assert adata.obs["age"].to_dict() == {"a_1": 20, "a_10": 70}
    assert adata.var["Length"].to_dict() == {"7157": 801, "672": 901, "60": 61}


def test_a_file_per_sample(write):
    paths = [
        write("A\tx\t1\nB\ty\t2\n__no_feature\t\t90\n", "s1.counts.txt"),
        write("B\ty\t4\nA\tx\t3\n__no_feature\t\t80\n", "s2.counts.txt"),
    ]
    assert read_matrix(paths).to_df().T.to_dict() == {"s1": {"A": 1, "B": 2}, "s2": {"A": 3, "B": 4}}
    with pytest.raises(ValueError, match=r"same genes.*s1.counts.txt': 'B'.*s3.txt': 'C'"):
        read_matrix([paths[0], write("A\t1\nC\t2\n", "s3.txt")])

    salmon = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nA\t900\t700.5\t1.5\t{}\nB\t800\t600\t2\t7\n"
    paths = [write(salmon.format(count), f"s{count}/quant.sf") for count in (1, 2)]
    assert read_matrix(paths).to_df()["A"].to_dict() == {"s1": 1, "s2": 2}
    assert_array_equal(read_matrix(paths, values="TPM").X, [[1.5, 2]] * 2)


def test_stars_three_columns(write, caplog):
    def star(forward, reverse, name="s_ReadsPerGene.out.tab"):
        return write(f"N_unmapped\t9\t9\t9\nN_noFeature\t5\t500\t500\nA\t100\t{forward}\t{reverse}\n", name)

    for counts, kind, expected in (((97, 3), "forward", 97), ((4, 96), "reverse", 96), ((48, 52), "unstranded", 100)):
        assert read_matrix(star(*counts)).to_df().to_dict() == {"A": {"s": expected}}
        assert f"Reading STAR's '{kind}' counts" in caplog.text
    for paths in (star(70, 30), [star(97, 3, "a.tab"), star(50, 50, "b.tab")]):
        with pytest.raises(ValueError, match=r"do not tell.*'unstranded', 'forward', 'reverse'"):
            read_matrix(paths)
    assert read_matrix(star(70, 30), values="reverse").X.item() == 30
    gdc = "gene_id\tunstranded\tstranded_first\tstranded_second\ttpm_unstranded\nA\t90\t44\t46\t1.5"
    assert read_matrix(write(gdc, "s.tsv")).to_df().to_dict() == {"A": {"s": 90}}


def test_entrez_ids_beside_samples_that_are_named_like_row_names(write):
    adata = read_matrix(write(",X1,X2\n7157,1.5,2.5\n672,3.5,4.5\n"))
    assert adata.to_df()["672"].to_dict() == {"X1": 3.5, "X2": 4.5}


def test_maxquant_and_perseus(write):
    lines = [
        "Protein IDs,Gene names,Peptides,Intensity,Intensity a,Intensity b,LFQ intensity a,LFQ intensity b,Reverse,id",
        "P1;P2,TP53,5,30,10,20,11,0,,0",
        "REV__P3,,1,3,1,2,1,2,+,1",
        "P4,,2,70,30,40,33,44,,2",
    ]
    path = write("\n".join(lines))
    assert read_matrix(path).to_df().T.to_dict() == {"a": {"P1;P2": 11, "P4": 33}, "b": {"P1;P2": 0, "P4": 44}}
    assert_array_equal(read_matrix(path, values="Intensity").X, [[10, 30], [20, 40]])
    assert read_matrix(path).var.loc["P1;P2", "Gene names"] == "TP53"

    lines = ["a,b,Score,Protein IDs", "#!{Type}E,E,N,T", "#!{C:Group}wt,ko,,", "20.5,NaN,7,P1", "21,22,8,P2"]
    adata = read_matrix(write("\n".join(lines)))
    assert_array_equal(adata.X, [[20.5, 21], [np.nan, 22]])
    assert (adata.obs["Group"].to_dict(), list(adata.var)) == ({"a": "wt", "b": "ko"}, ["Score"])


def test_counts_beside_relative_values(write):
    adata = read_matrix(write("gene_id,a_count,b_count,a_fpkm,b_fpkm,gene_length\nA,1,2,0.1,0.2,900\n"))
    assert adata.to_df()["A"].to_dict() == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (["treated1", "untreated1", "treated10"], ["treated1fb", "untreated1fb", "treated10fb"]),
        (["X1.wt", "X2.wt", "X1.ko"], ["1-wt", "2-wt", "1-ko"]),
        (["S1_S2_L001", "S2_S3_L001", "S3_S1_L001"], ["S1", "S2", "S3"]),
        (["run_A", "run_B", "run_AB"], ["A", "B", "AB"]),
        (["007", "08", "9"], ["007", "08", "9"]),
    ],
)
def test_samples_are_matched_by_name(write, columns, rows):
    sheet = "place,who\n" + "".join(f"{i},{rows[i]}\n" for i in (2, 0, 1))
    adata = read_matrix(write(f"gene,{','.join(columns)}\nA,0,1,2\n"), samples=write(sheet, "samples.csv"))
    assert list(adata.obs_names) == columns
    assert list(adata.obs["place"]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("matrix", "sheet", "message"),
    [
        (CLEAN, SHEET.replace("c2", "c3"), "of their own: 'c2'. Rows without a sample, by 'sample': 'c3'"),
        (CLEAN.replace("c1,c2", "c1_a,c1_b"), SHEET.replace("c2,vehicle,0\n", ""), "of their own: 'c1_a', 'c1_b'"),
        (CLEAN, SHEET + "t1,vehicle,0\n", "'t1' disagree on 'condition': 'drug', 'vehicle'"),
        (CLEAN, "n,condition\n1,a\n2,a\n3,b\n", "0 match by name.*'c1', 'c2', 't1'"),
        (CLEAN, "sample,condition\nISG15,a\nACTB,b\n", "Transpose"),
        (CLEAN.replace("25", "n.d."), SHEET, "'n.d.' in line 3, column 't1' is not a number"),
        (CLEAN.replace("c2", "c1"), SHEET, "Several samples are called 'c1'"),
        (CLEAN[:-6], SHEET, "Line 4 has 3 fields"),
        (CLEAN.split("\n", 1)[1], SHEET, "no header"),
        ("c1,c2,t1\n100,1,2\n100,3,4\n900,5,6\n", SHEET, "No column names the genes"),
        (CLEAN.replace("c2", ""), SHEET, "Column 3 has numbers but no name"),
        ("gene,logFC,PValue\nA,1,0.5\n", SHEET, "table of results.*read_de"),
    ],
    ids=range(12),
)
def test_errors(write, matrix, sheet, message):
    with pytest.raises(ValueError, match=message):
        read_matrix(write(matrix), samples=write(sheet, "samples.csv"))


SERIES = """\
!Series_title\t"A title, with a comma"

!Sample_title\t"t1"\t"c1"\t"c2"
!Sample_status\t"Public"\t"Public"\t"Public"
!Sample_characteristics_ch1\t"age: 40"\t"age: 51.5"\t"strain/line: B6"
!Sample_characteristics_ch1\t"strain/line: B6: J"\t"strain/line: B6"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"
{}!series_matrix_table_end
"""


def test_geo(write, tmp_path):
    path = write(SERIES.format("1\t7.5\tnull\t6\n2\t1\t2\t3\n"), "series.txt")
    adata = saved_and_read(read_geo(path), tmp_path)
    assert_array_equal(adata.X, [[7.5, 1], [np.nan, 2], [6, 3]])
    assert (list(adata.var_names), list(adata.obs)) == (["1", "2"], ["title", "age", "strain_line"])
    assert_array_equal(adata.obs["age"], [40, 51.5, np.nan])
    assert adata.obs["strain_line"].to_dict() == {"GSM1": "B6: J", "GSM2": "B6", "GSM3": "B6"}
    assert_frame_equal(read_matrix(path).to_df(), read_geo(path).to_df())
    with pytest.raises(ValueError, match="not a series matrix"):
        read_geo(write(CLEAN))


def test_a_series_without_values_is_a_sample_sheet(write):
    path = write(SERIES.format(""), "series.txt")
    assert read_geo(path).shape == (3, 0)
    for samples in (path, read_geo(path), read_geo(path).obs):
        assert_array_equal(read_matrix(write(CLEAN), samples=samples).obs["age"], [51.5, np.nan, 40])


@pytest.mark.parametrize(
    ("name", "samples", "shape", "first"),
    [
        ("files/pasilla_gene_counts.tsv", "files/pasilla_sample_annotation.csv", (7, 14599), 0),
        ("files/GSE60450_Lactation-GenewiseCounts.txt.gz", "files/GSE60450_series_matrix.txt", (12, 27179), 438),
        ("files/GSE42872_series_matrix.txt.gz", None, (6, 33297), 7.24559),
        ("files/featurecounts_all_features.out", None, (6, 198), 11),
        ("files/htseq_WTCHG_536273_229157.tsv", None, (1, 3551), 148),
        ("files/salmon.merged.gene_counts.tsv", None, (5, 125), 0),
        ("proteomics/UbiLength_proteinGroups.txt", "proteomics/UbiLength_design.csv", (12, 2907), 35787000),
    ],
)
def test_public_files(name, samples, shape, first):
    adata = read_matrix(external(f"data/{name}"), samples=samples and external(f"data/{samples}"))
    assert (adata.shape, adata.X[0, 0]) == (shape, first)


def test_a_first_gene_without_a_count_is_no_title(write):
    counts = "A1CF\t5\nA2M\t7\nACTB\t9000\n__no_feature\t12\n"
    assert_array_equal(read_matrix(write("A1BG\t\n" + counts)).X, [[np.nan, 5, 7, 9000]])
    for title in ("Counts\t\n", "All counts\t\n"):
        assert read_matrix(write(title + counts)).var_names.tolist() == ["A1CF", "A2M", "ACTB"]
