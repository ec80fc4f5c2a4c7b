"""What each tool calls its columns."""

import re
import unicodedata

# Names as `simplify` spells them, by meaning.
_P = ("pval", "pvalue", "pvals", "pvalues", "p")
NUMBERS = {
    "log_fc": ("logfc", "log2fc", "log2foldchange", "logfoldchanges", "logfoldchange", "avglog2fc", "lfc"),
    "ln_fc": ("avglogfc",),
    "fold_change": (),  # only through `columns=`: the name does not tell whether the values are logs
    "se": ("se", "lfcse", "stderr", "stderror", "standarderror"),
    "ci_low": ("cil", "cilow", "cilower", "conflow", "lowerci", "lower", "lower95", "ci95low", "lci", "cileft"),
    "ci_high": ("cir", "cihigh", "ciupper", "confhigh", "upperci", "upper", "upper95", "ci95high", "uci", "ciright"),
    "stat": ("stat", "t", "tvalue", "tstat", "z", "scores", "statistic", "waldstats", "lr", "f", "fstatistic"),
    "df": ("df", "dftotal"),
    "pval": _P,
    "log10_pval": tuple(f"{sign}log10{name}" for sign in ("", "minus", "neg", "negative", "n", "m") for name in _P),
    "padj": ("padj", "adjpval", "adjpvalue", "pvaladj", "pvalsadj", "padjloc", "fdr", "qvalue", "qval"),
    "mean_expr": ("meanexpr", "basemean", "aveexpr", "logcpm", "meanobs"),
}
# Names that mean something else, or nothing certain, in other tools' tables.
TOOL_NAMES = {
    "pertpy": {"se": "sd"},
    "Libra": {"log_fc": "avglogfc"},
    "scran": {"log_fc": "summarylogfc"},
    "sleuth": {"ln_fc": "b", "se": "seb"},
    "Perseus": {"log_fc": "difference", "log10_pval": "logpvalue"},
}
GALAXY_DESEQ2 = ["gene", "baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]
EFFECTS = ("log_fc", "ln_fc", "fold_change")
PVALUES = ("pval", "log10_pval")
SQUARED_STATISTICS = ("lr", "f", "fstatistic")
COMPARISONS = (
    "study",
    "contrast",
    "comparison",
    "group",
    "cluster",
    "clusterid",
    "celltype",
    "grnatarget",
    "grnagroup",
)
# Where a tool itself writes the gene. Seurat's row names, for one, carry suffixes that its `gene` lacks.
GENES = ("gene", "names", "variable")

NUMBER_NAMES = frozenset(name for names in NUMBERS.values() for name in names)
_OF_TOOLS = {name for aliases in TOOL_NAMES.values() for name in aliases.values()}
_OTHER_NAMES = {*COMPARISONS, *GENES, *_OF_TOOLS, "sederived", "defamily", "status"}
_PUNCTUATION = re.compile(r"[\W_]")
_ROW_NAMES = re.compile(r"|unnamed\d+|x|x?1|v1|column1|index|level0|row|rownames?|rn")
_IDENTIFIER = re.compile(
    r"(gene|feature|probe|probeset|transcript|target|protein)(s|ids?|names?)?|ids?|name"
    r"|.*(symbol|ensembl|entrez|genename|geneid).*"
)


def simplify(name: object) -> str:
    """Drop letter case and punctuation, which R, Excel and people all change."""
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", str(name)).casefold())


def is_row_names(key: str) -> bool:
    return _ROW_NAMES.fullmatch(key) is not None


def is_identifier(key: str) -> bool:
    return _IDENTIFIER.fullmatch(key) is not None


def rank(identifier: str) -> int:
    """Order identifiers by how well they name one row, so that the order of columns does not matter."""
    kinds = ("id", "geneid", "ensembl.*", ".*ids?", ".*symbol.*", ".*name.*", ".*")
    return next(i for i, kind in enumerate(kinds) if re.fullmatch(kind, identifier))


def is_known(key: str) -> bool:
    return key in NUMBER_NAMES or key in _OTHER_NAMES or is_identifier(key)
