"""Transcripts summed to genes."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import external

import equichange as ec

TRANSCRIPTS = ["ENST00000000001.1", "ENST00000000002.4", "ENST00000000003.2"]
GENES = ["ENSG00000000001", "ENSG00000000001", "ENSG00000000002"]
LENGTHS = np.array([1000.0, 3000, 2000])
# The first gene only moves to its longer isoform.
TPM = np.array([[4e5, 0, 6e5], [0, 4e5, 6e5]])
COUNTS = TPM * LENGTHS / 1e6
# Both genes have a mean length of 2,000, and the samples have 1,600 and 2,400 reads.
EXPECTED = [[640, 960], [960, 1440]]
HEADINGS = {
    "salmon": ("Name", "EffectiveLength", "TPM", "NumReads"),
    "kallisto": ("target_id", "eff_length", "tpm", "est_counts"),
    "rsem": ("transcript_id", "effective_length", "TPM", "expected_count"),
}


@pytest.fixture
def quantified(write):
    def quantified(tool="salmon", names=TRANSCRIPTS):
        paths = []
        for sample, order in enumerate(([0, 1, 2], [2, 0, 1])):
            table = pd.DataFrame(dict(zip(HEADINGS[tool], (names, LENGTHS, TPM[sample], COUNTS[sample]), strict=True)))
            if tool == "rsem":
                table.insert(1, "gene_id", GENES)
            paths.append(write(table.iloc[order].to_csv(sep="\t", index=False), f"s{sample}/quant.txt"))
        return paths

    return quantified


@pytest.mark.parametrize("tool", HEADINGS)
def test_an_isoform_switch_is_no_change(quantified, tool):
    paths, tx2gene = quantified(tool), dict(zip(TRANSCRIPTS, GENES, strict=True))
    transcripts = ec.io.read_matrix(paths)
    assert_array_equal(transcripts.X, COUNTS)
    for genes in (
        ec.io.read_matrix(paths, tx2gene=tx2gene),
        ec.pp.combine({"one": transcripts}, gene_map=tx2gene),
        ec.pp.combine({"one": transcripts}, gene_map=tx2gene, duplicates="sum"),
    ):
        assert_allclose(genes.X, EXPECTED)
        assert list(genes.var_names) == GENES[1:]
        assert list(genes.obs["estimated_reads"]) == pytest.approx([1600, 2400])
    assert_allclose(ec.io.read_matrix(paths, tx2gene=tx2gene, values="TPM").X, [[4e5, 6e5]] * 2)


def test_gene_files_of_rsem(write):
    text = "gene_id\teffective_length\texpected_count\tTPM\nA\t{}\t{}\t4e5\nB\t2000\t1200\t6e5\nC\t0\t0\t0\n"
    paths = [write(text.format(length, 0.4 * length), f"s{length}.genes.results") for length in (1000, 3000)]
    assert_allclose(ec.io.read_matrix(paths).X, np.pad(EXPECTED, [(0, 0), (0, 1)]))
    assert_array_equal(ec.io.read_matrix(paths, values="expected_count").X[:, 0], [400, 1200])


def test_forms_of_the_map(quantified, write):
    pairs = [(name.split(".")[0], gene) for name, gene in zip(TRANSCRIPTS, GENES, strict=True)]
    gtf = "#!genome\n" + "".join(f'1\th\texon\t1\t9\t.\t+\t.\tgene_id "{g}"; transcript_id "{t}";\n' for t, g in pairs)
    frame = pd.DataFrame(pairs, columns=["TXNAME", "GENEID"])
    for source in (
        write(gzip.compress(gtf.encode()), "genes.gtf.gz"),
        write("".join(f"{t}\t{g}\tsymbol\n" for t, g in pairs), "headless.tsv"),
        write("".join(f"{g}\t{t}\n" for t, g in pairs), "genes_first.tsv"),
        write(frame.assign(version=1)[["TXNAME", "version", "GENEID"]].to_csv(), "numbered.csv"),
        frame,
        frame.set_index("TXNAME"),
        frame.set_index("TXNAME")["GENEID"],
    ):
        assert_allclose(ec.io.read_matrix(quantified(), tx2gene=source).to_df()[GENES[1:]], EXPECTED)


def test_files_that_carry_the_genes(quantified):
    assert_allclose(ec.io.read_matrix(quantified("rsem"), tx2gene=True).X, EXPECTED)
    paths = quantified(names=[f"{t}|{g}|-|-|name|" for t, g in zip(TRANSCRIPTS, GENES, strict=True)])
    tx2gene = dict(zip(TRANSCRIPTS, GENES, strict=True))
    assert_allclose(ec.io.read_matrix(paths, tx2gene=True).X, EXPECTED)
    assert_allclose(ec.io.read_matrix(paths, tx2gene=tx2gene).X, EXPECTED)
    assert_allclose(ec.pp.combine({"one": ec.io.read_matrix(paths)}, gene_map=tx2gene).X, EXPECTED)


def test_transcripts_without_a_gene(quantified, caplog):
    adata = ec.io.read_matrix(quantified(), tx2gene=dict(zip(TRANSCRIPTS[1:], GENES[1:], strict=True)))
    assert_allclose(adata.X.sum(axis=1), [1200, 2400])
    assert f"10.0% of the values, are left out: '{TRANSCRIPTS[0]}'" in caplog.text
    for tx2gene in ({"NM_1": "A"}, True):
        with pytest.raises(ValueError, match="no gene for 3 of the 3 transcripts"):
            ec.io.read_matrix(quantified(), tx2gene=tx2gene)
    with pytest.raises(ValueError, match="renames no gene"):
        ec.pp.combine({"one": ec.io.read_matrix(quantified())}, gene_map={"NM_1": "A"})


def test_equal_to_tximport():
    tx2gene = external("data/salmon/tx2gene.tsv")
    expected = pd.read_csv(tx2gene.with_name("tximport.lengthScaledTPM.counts.csv"), index_col=0).T
    paths = [tx2gene.parent / sample / "quant.sf" for sample in expected.index]
    assert_allclose(ec.io.read_matrix(paths, tx2gene=tx2gene).to_df()[expected.columns], expected, rtol=1e-8)
    combined = ec.pp.combine({"one": ec.io.read_matrix(paths)}, gene_map=pd.read_csv(tx2gene, sep="\t"))
    without_versions = expected.columns.str.replace(r"\.\d+", "", regex=True)
    assert_allclose(combined.to_df()[without_versions], expected, rtol=1e-8)
