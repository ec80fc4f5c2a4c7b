"""A file as people really save it reads like the clean one, or the error names the cause."""

import datetime
import gzip
import zipfile

import openpyxl
import pytest
from pandas.testing import assert_frame_equal

from equichange.io import read_de
from equichange.io._gene_sets import read_gene_sets
from equichange.io._table import source

CLEAN = """\
,baseMean,log2FoldChange,lfcSE,stat,pvalue,padj
ISG15,1214.125,1.5,0.5,3,0.0026997960632601866,0.008
IFNβ,7,-0.5,0.25,-2,0.04550026389635839,NA
ACTB,0,NA,NA,NA,NA,NA
CD4,35.5,2.4,0.4,6,1.973175290075389e-09,1e-08
"""
LINES = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **arguments):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_de(tmp_path / name, **arguments)

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return workbook


def test_clean_file(read):
    table = read(CLEAN)
    assert table["gene"].tolist() == ["ISG15", "IFNβ", "ACTB", "CD4"]
    assert table["pval"].dropna().tolist() == [0.0026997960632601866, 0.04550026389635839, 1.973175290075389e-09]


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": GERMAN,
    "thousands points": GERMAN.replace("1214", "1.214"),
    "thousands commas": CLEAN.replace("1214.125", '"1,214.125"'),
    "quoted decimal comma": "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.splitlines()),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "upper case": "\n".join([LINES[0].upper(), *LINES[1:]]),
    "title": 'Table S1: "gene, pvalue and padj\n\n' + CLEAN,
    "padded title": "Table S1,,,,,,\n,,,,,,\n" + CLEAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "footnotes": CLEAN + "padj is adjusted\nNA means untested,,,,,,\n",
    "short header": CLEAN[1:].replace(",", "\t"),
    "short header with spaces": CLEAN[1:].replace(",", " "),
    "short header saved by excel": "\n".join([LINES[0][1:] + ",", *LINES[1:]]),
    "trailing separator": "\n".join([LINES[0], *(line + "," for line in LINES[1:])]),
    "row numbers": "\n".join([",gene" + LINES[0], *(f"{9 - i},{line}" for i, line in enumerate(LINES[1:]))]),
    "reversed columns": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "spaces": CLEAN.replace(",", " , "),
    "perseus": "\n".join([LINES[0], "#!{Type}T,N,N,N,N,N,N", "#!{C:Group},,,,,,", *LINES[1:]]),
    "galaxy": "\n".join(LINES[1:]).replace(",", "\t"),
    "htseq's counter": CLEAN + "__no_feature,9000,2,0.5,4,6.3e-05,0.001\n",
    "minus sign": CLEAN.replace(",-", ",−"),
    "excel's missing value": CLEAN.replace("NA", "#N/A"),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_result(read, form):
    assert_frame_equal(read(FORMS[form], "table.xls"), read(CLEAN), check_exact=True)


@pytest.mark.parametrize("content", ["Table, S1, liver\n,pvalue\nT,0.1\nP,0.2\n", "pvalue\nT\t0.1\nP\t0.2\n"])
def test_pvalues_alone(read, content):
    assert read(content)[["gene", "pval"]].to_numpy().tolist() == [["T", 0.1], ["P", 0.2]]


def test_windows_encoding(read):
    saved = "gene,pval,cluster\nA,0.1,naïve\nA,0.2,memory\n".encode("cp1252")
    assert read(saved, group="naïve")["pval"].tolist() == [0.1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        (LINES[0], "no rows"),
        (CLEAN.replace("0.008", "<0.01"), "'<0.01' in line 2, column 'padj' is not a number"),
        (CLEAN.replace("35.5", "35,5"), "Line 5 has 8 fields"),
        (CLEAN[:-12], "Line 5 has 6 fields"),
        (CLEAN.replace("IFN", '"IFN'), "quote in line 3"),
        (CLEAN + CLEAN, "header is repeated"),
        (GERMAN.replace("2,4", "2.400.000"), "'2.400.000' in line 5"),
        ("name,s1,s2\nA,1,2\n", "Raw p-values are missing: the columns are 'name', 's1', 's2'"),
        (gzip.compress(CLEAN.encode())[:-20], "gzip file is damaged"),
        (b"PK\x03\x04 cut off", "not a workbook"),
        (b"RDX3\n" + bytes(100), "neither text nor a workbook"),
    ],
    ids=lambda value: "" if len(value) > 70 or isinstance(value, bytes) else value[:25],
)
def test_errors_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(content)


def test_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match="more than 1 MB"):
        read(gzip.compress(CLEAN.encode() + b"\n" * 2**20))


def test_workbooks(read, workbook):
    rows = [
        [float(cell) if cell[-1:].isdigit() and cell[0] < "A" else cell for cell in line.split(",")] for line in LINES
    ]
    legend = [["pvalue", "the raw p-value"], ["padj", "adjusted"]]
    assert_frame_equal(read_de(workbook(legend=legend, nk=[["Table S1"], [], *rows])), read(CLEAN))
    path = workbook(nk=rows[:2], dc=rows)
    assert_frame_equal(read_de(path, sheet="dc"), read(CLEAN))
    assert len(read_de(path, sheet=1)) == 1
    for sheet in (None, "b"):
        with pytest.raises(ValueError, match="'nk', 'dc'"):
            read_de(path, sheet=sheet)


def test_dates_are_reported_and_not_guessed(workbook, caplog):
    genes = ["2-Mar", datetime.date(2020, 9, 2), 44806, "SEPT2", "sep-1", "Oct4", "MARCH1"]
    table = read_de(workbook(de=[["gene", "pval"], *([gene, 0.5] for gene in genes)]))
    assert table["gene"].tolist() == ["2-Mar", "2020-09-02", "44806", *genes[3:]]
    assert "3 gene names look like a spreadsheet's dates or numbers: '2-Mar', '2020-09-02', '44806'" in caplog.text


def rewritten(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, change(content) if name.endswith(part) else content)
    return path


def test_a_stray_cell_is_refused_but_a_formatted_one_is_not(workbook):
    def with_cell(cell):
        row = b'<row r="1048576">' + cell + b"</row></sheetData>"
        path = workbook(de=[["gene", "pval"], ["A", 0.5]])
        return rewritten(path, "sheet2.xml", lambda xml: xml.replace(b"</sheetData>", row))

    assert len(read_de(with_cell(b'<c r="CQ1048576" s="0"/>'))) == 1
    with pytest.raises(ValueError, match=r"row 1,048,576 and column 95, though only 5 cells.*Delete the stray"):
        read_de(with_cell(b'<c r="CQ1048576"><v>1</v></c>'))


def test_size_limit_counts_an_unpacked_workbook(workbook, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2**20)
    path = rewritten(workbook(de=[["gene", "pval"], ["A", 0.5]]), "sheet2.xml", lambda xml: xml + b" " * 2**20)
    with pytest.raises(ValueError, match="unpacks to more than 1 MB"):
        read_de(path)


def test_open_document(tmp_path):
    def row(*cells, skipped=0):
        gap = f'<table:table-cell table:number-columns-repeated="{skipped}"/>' if skipped else ""
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row>{gap}{''.join(map(cell.format, cells))}</table:table-row>"

    def read(last):
        empty = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
        table = f'<table:table table:name="de">{row("gene", "pval")}{row("A", 0.5)}{empty}{last}</table:table>'
        with zipfile.ZipFile(tmp_path / "de.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
        return read_de(tmp_path / "de.ods")

    assert read("")["pval"].tolist() == [0.5]
    with pytest.raises(ValueError, match="row 1,000,003 and column 95"):
        read(row("x", skipped=94))


def test_gmt_has_no_quoting(tmp_path):
    (tmp_path / "sets.gmt").write_text('FIRST\t"one quote\tA\tB\tC\n"SECOND, wrapped"\tplain\tD\t"E"\tF\n')
    assert read_gene_sets(tmp_path / "sets.gmt") == {"FIRST": {"A", "B", "C"}, "SECOND, wrapped": {"D", "E", "F"}}
