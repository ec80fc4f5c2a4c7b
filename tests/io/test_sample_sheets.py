"""Which row of a sheet describes which sample."""

import numpy as np
import pandas as pd
import pytest
from support import saved_and_read

from equichange.io import read_matrix


def matrix(*samples):
    return pd.DataFrame({"gene": ["A", "B"]} | {name: [i, 10 * i] for i, name in enumerate(samples)})


@pytest.mark.parametrize("heading", ["", "X", "Unnamed: 0", "...1"])
@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_name_no_sample(write, heading, first):
    names = [str(first + i) for i in range(4)]
    rows = "".join(f"{row},{animal},{group}\n" for row, animal, group in zip(names, names[::-1], "aabb", strict=True))
    sheet = write(f"{heading},animal,group\n{rows}")
    for samples in (sheet, pd.read_csv(sheet, index_col=0).sort_values("animal")):
        assert list(read_matrix(matrix(*names), samples=samples).obs["group"]) == list("bbaa")


@pytest.mark.parametrize(
    ("samples", "sheet", "message"),
    [
        ("1 2 3", ",mouse,group\n1,M3,a\n2,M2,a\n3,M1,b\n", "0 match by name"),
        ("1 2 3", "id,mouse,group\n1,3,a\n2,2,a\n3,1,b\n", "'id', 'mouse' all hold"),
        ("001 002 003", "mouse,group\n1,a\n2,a\n3,b\n", "'001'.*by 'mouse': '1'"),
        ("01 001 002", "sample,group\n1,a\n2,b\n", "'01', '001'.*by 'sample': '1'"),
        ("1 2 3 4", "mouse,batch\nw,1\nx,1\ny,2\nz,2\n", "2 match by name"),
        ("a1 a2 b1 b2", "mouse,partner\nw,\nx,\ny,a1\nz,a2\n", "2 match by name"),
        ("wt1 wt2 pre.drug1", "sample,group\nwt1,a\nwt2,a\ndrug1,b\n", "'pre.drug1'.*'drug1'"),
        ("wt1 wt2 drug1", "sample,group\nwt1,a\nwt2,a\nno drug1,b\n", "'drug1'.*'no drug1'"),
        ("wt1 wt2 cd1_neg", "sample,group\nwt1,a\nwt2,a\ncd1,b\n", "'cd1_neg'.*'cd1'"),
        ("s_wt1 non_fed1", "sample,group\nwt1,a\nfed1,b\n", "'non_fed1'.*'fed1'"),
        ("wt1 wt2 contorl", "sample,group\nwt1,a\nwt2,a\ncontrol,b\n", "'contorl'.*'control'"),
    ],
)
def test_doubtful_matches_are_refused(write, samples, sheet, message):
    with pytest.raises(ValueError, match=message):
        read_matrix(matrix(*samples.split()), samples=write(sheet))


def test_a_spreadsheet_dropped_the_zeros(write):
    sheet = write("replicate,sample,group\n1,10,c\n2,1,a\n10,2,b\n")
    for samples in (sheet, pd.read_csv(sheet)):
        obs = read_matrix(matrix("001", "002", "010"), samples=samples).obs
        assert obs["group"].to_dict() == {"001": "a", "002": "b", "010": "c"}


def test_what_one_side_lacks_is_left_out_and_named(write, caplog):
    sheet = write("sample,group,age\nfailed,c,unknown\nk2,b,3\nk1,b,4\nw1,a,5\n")
    adata = read_matrix(matrix("w1", "QC", "k1", "k2"), samples=sheet)
    assert adata.to_df()["A"].to_dict() == {"w1": 0, "k1": 2, "k2": 3}
    assert (list(adata.obs["age"]), list(adata.obs["group"].cat.categories)) == ([5, 4, 3], ["a", "b"])
    assert "sheet lacks (1): 'QC'" in caplog.text
    assert "matrix lacks (1): 'failed'" in caplog.text


def test_a_row_per_lane(write, tmp_path):
    sheet = write("sample,lane,raw,group\nb,1,b1.fq,ko\na,1,a1.fq,wt\na,2,a2.fq,\nb,2,b2.fq,ko\nc,1,c1.fq,ko\n")
    for samples in (sheet, pd.read_csv(sheet)):
        obs = saved_and_read(read_matrix(matrix("a", "b", "c"), samples=samples), tmp_path).obs
        assert obs.drop(columns="sample").to_dict() == {"group": {"a": "wt", "b": "ko", "c": "ko"}}


def test_sdrf(write):
    lines = ["Source Name\tProtocol REF\tProtocol REF\tScan Name\tFactor Value[diet]"]
    lines += [
        f"{name}\tP-1\tP-2\t{name}_{end}.fq\t{diet}" for name, diet in (("a", "fat"), ("b", "chow")) for end in "12"
    ]
    obs = read_matrix(matrix("b", "a"), samples=write("\n".join(lines))).obs
    assert obs.loc["a"].tolist() == ["a", "P-1", "P-2", "fat"]


@pytest.mark.parametrize("header", ["well,kind,group", ",kind,group", "Plate 1,,\nwell,kind,group"])
def test_sample_as_a_value(write, header):
    sheet = write(f"{header}\na,Sample,x\nb,Blank,y\nc,Sample,y\n")
    assert list(read_matrix(matrix("a", "b", "c"), samples=sheet).obs["kind"]) == ["Sample", "Blank", "Sample"]


@pytest.mark.parametrize(
    "text",
    [
        "group,id\nSample,a\nBlank,b\n",
        "Project,Liver\nsample,group\na,Sample\nb,Blank\n",
        "Date,2024-05-01\nsample,kind\na,Sample\nb,Blank\n",
    ],
)
def test_the_header_of_two_columns(write, text):
    assert list(read_matrix(matrix("a", "b"), samples=write(text)).obs.filter(["group", "kind"]).iloc[:, 0]) == [
        "Sample",
        "Blank",
    ]


def test_samples_that_are_named_like_annotations(write):
    frame = matrix("Length", "Start", "Mid", "Total")
    adata = read_matrix(frame, samples=write("sample,group\nStart,a\nMid,a\nTotal,b\n"))
    assert (list(adata.obs_names), list(adata.var)) == (["Start", "Mid", "Total"], ["Length"])
    adata = read_matrix(matrix("Start", "End", "x/a.bam", "x/b.bam"), samples=write("sample,time\na,Start\nb,End\n"))
    assert list(adata.var) == ["Start", "End"]


def test_numbers_that_are_names(write, tmp_path):
    sheet = write("sample,donor,dose\n2.10,3.10,1\n2.1,3.1,1.0\n2.2,3.1,0.50\n")
    obs = read_matrix(matrix("2.1", "2.2", "2.10"), samples=sheet).obs
    assert (list(obs["donor"]), list(obs["dose"])) == (["3.1", "3.1", "3.10"], [1, 0.5, 1])
    chips = 985112000000000 + np.arange(3)
    pd.DataFrame({"sample": list("abc"), "animal": chips}).to_excel(tmp_path / "sheet.xlsx", index=False)
    assert list(read_matrix(matrix(*"abc"), samples=tmp_path / "sheet.xlsx").obs["animal"]) == list(chips)


@pytest.mark.parametrize("headings", [("sample", "group"), ("mouse", "diet")])
def test_two_sheets_of_one_workbook(tmp_path, headings):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["b", "x"], ["a", "y"]], columns=headings).to_excel(book, sheet_name="one", index=False)
        matrix("a", "b").to_excel(book, sheet_name="two", index=False)
    for sheet in (None, "two"):
        assert read_matrix(path, samples=path, sheet=sheet).obs[headings[1]].to_dict() == {"a": "y", "b": "x"}


@pytest.mark.parametrize("header", [",{}", '"","{}"', "A title\n,{}", ",A title\nsample,{}"])
@pytest.mark.parametrize(("name", "labels"), [("dose", [0.0, 0.5, 2.0]), ("group", list("aab")), ("diet", list("aab"))])
def test_one_column_beside_row_names(write, header, name, labels):
    counts = pd.DataFrame([[1, 2, 3], [4, 5, 6]], ["g1", "g2"], [f"sample_{i}" for i in range(3)])
    text = header.format(name) + "".join(f"\nsample_{i},{label}" for i, label in enumerate(labels))
    assert list(read_matrix(counts, samples=write(text)).obs[name]) == labels
