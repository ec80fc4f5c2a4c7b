"""Combine studies into one AnnData."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._checks.arguments import check_choice
from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing, logger, warn
from .._numerics.transcripts import length_scaled_counts
from .._public import public
from .._store.dataset import Dataset
from .._store.inputs import (
    TRANSCRIPT_LAYERS,
    carry_colors,
    describe_input,
    is_aggregate,
    label_colors,
    mark_combined,
    mark_pseudobulk,
)
from .._store.slots import in_memory
from .._store.studies import has_studies, write_studies
from ._duplicates import GeneMap, Rule, map_genes, rules_by_input
from ._gene_map import GeneMapping, stated_species, translate
from ._gene_names import check_overlap, matchable_names
from ._identifiers import unify
from ._modalities import has_common_samples, is_mudata, modalities
from ._signatures import Signatures, signature_studies
from ._stacking import merge_var, stack_matrices, stack_obs
from ._tables import by_gene, read_table, table_study

if TYPE_CHECKING:
    from mudata import MuData


@public
def combine(
    studies: "Mapping[str, AnnData | pd.DataFrame | pd.Series] | MuData",
    *,
    join: Literal["outer", "inner"] = "outer",
    gene_symbols: str | None = None,
    duplicates: Rule | Mapping[str, Rule] | None = None,
    complete: bool | None = None,
    allow_cells: bool = False,
    species: str | Mapping[str, str] | None = None,
    gene_map: GeneMapping | Mapping[str, GeneMapping] | None = None,
    same_donors: bool | str | None = None,
) -> AnnData:
    """Put studies into one AnnData, matching their genes by name.

    A gene that a study did not measure is missing there, never zero. The inputs are not changed.

    For human, mouse and rat, symbols, Ensembl and Entrez IDs are matched with each other, offline, and so are former
    symbols (`SEPT2`) and those in capitals (`C9ORF3`). A gene is then called by its symbol, if any input uses symbols.
    One without a match keeps its name, and two features of one input never become one. The log has the numbers.

    Parameters
    ----------
    studies
        Each study's name, and its AnnData or its table of differential expression: a DataFrame from
        :func:`equichange.io.read_de`, or any that it can read. Tables are studies at once, without `tl.de`, and
        keep their groups. A genes × signatures table of z scores or predictions, or a Series, gives a study per
        column for :func:`equichange.get.similarity`.
        Or a MuData, whose modalities are the studies. Each gets the columns of the MuData's `obs` that it lacks.
    join
        `"outer"` keeps every gene, so each study is fitted on all of its own. `"inner"` keeps those in all studies.
    gene_symbols
        The column of `var`, or of a table, to match on. An input without it is matched on its usual gene names.
    duplicates
        What to do with features of the same name: `"sum"` them (counts), keep the one with the highest mean
        (`"max_mean"`, for log values), or `"drop"` them all. By default they are an error, and so is a sum of logs.
        `{study: rule}` gives each input its own rule. Transcripts from :func:`equichange.io.read_matrix` are summed by
        default, and corrected for their lengths.
    complete
        A table that looks filtered by p-value or fold change is refused. `True` declares all tables whole.
    allow_cells
        A table that tested cells as replicates, as Seurat and scanpy do, is refused: its p-values say nothing about
        donors. `True` takes it. sceptre's tables are always taken, since a screen randomises its cells.
    species
        That of all inputs, or of some, such as `{"model": "mouse"}`. By default the gene names tell. Beside another
        species, genes of `"mouse"` and `"rat"` get the names of their one-to-one human orthologues, of the kind that
        the human inputs use. So do their symbols whenever `species` is given; IDs of a single species stay.
    gene_map
        Your own old and new names: a dictionary, a Series, or a DataFrame or file of those two columns. It renames the
        genes of the inputs in `species`, which may then be any, or else of all. `{study: map}` gives each its own.
    same_donors
        Whether the inputs measure the same individuals, whose noise must then not pass for agreement. Pass the column
        of `obs` that names them; `True` if equal sample names, and equal labels of `tl.de`'s `donor` or `block`, mean
        one individual; or `False` for strangers. By default it is `True` for a MuData, and otherwise the values tell.

    Returns
    -------
    A new AnnData with unique sample names, the layers that all inputs have, and the following. Tables alone give
    one without samples.

    `.obs["study"]`, `.obs["combine_input"]`
        Each sample's input. The first is yours to change. An input's own `study` column becomes `study_original`.
    `.var["original_<i>"]`
        What the input at position `i` called each gene, if the shipped tables renamed any of its genes.
    `.varm["measured"]`
        Genes × inputs: whether the input has the gene. Dense data also holds NaN there.
    `.uns["combine"]`
        `inputs`, with each one's name and scale, and `params`.
    `.uns["de"]`, `.varm["de_<i>"]`
        The tables, stored as :func:`equichange.tl.de` stores its studies.

    Examples
    --------
    >>> import equichange as ec
    >>> flu = ec.datasets.influenza()
    >>> adata = ec.pp.combine({sex: flu[flu.obs["sex"] == sex] for sex in ("female", "male")})
    >>> adata.obs["study"].value_counts().to_dict()
    {'male': 27, 'female': 24}
    """
    check_choice("join", join, ("outer", "inner"))
    if is_mudata(studies):
        same_donors = True if same_donors is None and has_common_samples(studies) else same_donors
        studies = modalities(studies)
    inputs = _checked_inputs(studies)
    rules = rules_by_input(duplicates, list(inputs))
    rules |= {name: "sum" for name, data in inputs.items() if rules[name] is None and _has_transcripts(data)}
    annotations = {name: data.var if isinstance(data, AnnData) else data for name, data in inputs.items()}
    if gene_symbols is not None and not any(gene_symbols in frame for frame in annotations.values()):
        columns = listing(dict.fromkeys(column for frame in annotations.values() for column in frame))
        raise InputError(
            "{@gene_symbols}: no input has a column {gene_symbols!r}. Their columns are: {columns}. For a table's "
            "file, pass it to {@io.read_de} as {@gene=}.",
            gene_symbols=gene_symbols,
            columns=columns,
        )
    samples = {name: data for name, data in inputs.items() if isinstance(data, AnnData)}
    _check_same_donors(same_donors, samples)
    tables, signatures, given = {}, {}, {}
    for name, data in inputs.items():
        if name in samples:
            given[name] = data.var.get(gene_symbols, data.var.index.to_series())
        elif found := Signatures.find(name, data, gene_symbols):
            signatures[name], given[name] = found, found.features
        else:
            tables[name] = read_table(name, data, gene_symbols, complete=bool(complete), allow_cells=allow_cells)
            given[name] = tables[name]["gene"]

    mapped, stated = translate(given, stated_species(species, inputs), gene_map)
    names = matchable_names(mapped, merge_par_y=[name for name in rules if rules[name] == "sum"])
    unified = unify(names, stated)
    names |= unified
    results = {name: by_gene(name, table, names[name], rules[name]) for name, table in tables.items()}
    maps = {
        name: map_genes(name, names[name], rules[name], _means(data) if rules[name] == "max_mean" else None)
        for name, data in samples.items()
    }
    scores = {name: found.by_gene(name, names[name], rules[name]) for name, found in signatures.items()}
    input_genes = {name: of_samples.genes for name, of_samples in maps.items()}
    input_genes |= {name: _union(table.index for table in groups.values()) for name, groups in results.items()}
    input_genes |= {name: table.index for name, table in scores.items()}
    genes, measured = _joined_genes({name: input_genes[name] for name in inputs}, join)
    imported = [table_study(name, group, table, genes) for name in results for group, table in results[name].items()]
    if scores:
        imported += signature_studies(scores, {name: inputs[name] for name in inputs if name not in scores}, genes)
    adata = (
        _stack(samples, maps, genes) if samples else AnnData(np.zeros((0, len(genes))), var=pd.DataFrame(index=genes))
    )
    for number, name in enumerate(inputs):
        if name in unified:
            adata.var[f"original_{number}"] = _original_names(given[name], names[name], genes)
    mark_combined(adata, [describe_input(name, samples.get(name)) for name in inputs], measured, same_donors)
    if summed_by := list(dict.fromkeys(name for data in samples.values() for name in Dataset(data).pseudobulk_columns)):
        mark_pseudobulk(adata, summed_by)
    for data in samples.values():
        carry_colors({column: label_colors(data, column) for column in data.obs}, adata)
    if imported:
        write_studies(adata, "de", imported)
    return adata


def _checked_inputs(studies: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(studies, Mapping) or not studies:
        raise TypeError(
            '`pp.combine` takes a dictionary of studies, such as `{"first": adata_1, "second": adata_2}`, or a MuData.'
        )
    inputs = {as_label(name): data for name, data in studies.items()}
    if len(inputs) < len(studies):
        raise ValueError(f"Two studies have the same name among {listing(studies)}. Rename one.")
    for name, data in inputs.items():
        if isinstance(data, pd.Series):
            inputs[name] = data.to_frame(name)
        if isinstance(data, pd.DataFrame | pd.Series):
            continue
        if is_mudata(data):
            raise TypeError(
                f"Study {name!r} is a MuData. Pass it alone, or pass its modalities as studies of their own, with the "
                "column that names their individuals as `same_donors`."
            )
        if not isinstance(data, AnnData):
            raise TypeError(
                f"Study {name!r} is a {type(data).__name__}. Pass an AnnData, or a table from `io.read_de`."
            )
        if Dataset(data).is_combined:
            raise ValueError(f"{name!r} is itself combined. Pass all the original inputs to one `pp.combine` call.")
        if not data.n_obs or not data.n_vars:
            raise ValueError(f"{name!r} is empty: {data.n_obs} samples × {data.n_vars} genes. Leave it out.")
        if has_studies(data, "de"):
            warn("The DE results in {name!r} are not carried over. Run {@tl.de} on the combined object.", name=name)
        if not isinstance(data.obs, pd.DataFrame):  # from read_lazy
            inputs[name] = data.to_memory()
    return inputs


def _check_same_donors(same_donors: object, samples: Mapping[str, AnnData]) -> None:
    if same_donors is None or isinstance(same_donors, bool):
        return
    columns = [column for data in samples.values() for column in data.obs]
    if not isinstance(same_donors, str) or columns.count(same_donors) < 2:
        raise InputError(
            "{@same_donors} must be True, False, or a column of {@obs} in at least two inputs; got {given!r}. Their "
            "columns are: {columns}. For tables, pass {@independent:False} to the comparison.",
            given=same_donors,
            columns=listing(dict.fromkeys(columns), 30),
        )


def _original_names(given: pd.Series, names: pd.Series, genes: pd.Index) -> pd.Categorical:
    """Return what an input called the `genes`. Of duplicates, it is the first feature's name."""
    originals = pd.Series([as_label(name) for name in given.tolist()], names.to_numpy(), object)
    return pd.Categorical(originals[~originals.index.duplicated()].reindex(genes))


def _union(genes: Iterable[pd.Index]) -> pd.Index:
    return pd.Index(np.concatenate(list(genes))).unique()


def _joined_genes(genes: Mapping[str, pd.Index], join: str) -> tuple[pd.Index, np.ndarray]:
    """Return the genes of the result, and which inputs have each."""
    check_overlap(genes)
    joined = _union(genes.values())
    measured = np.column_stack([joined.isin(input_genes) for input_genes in genes.values()])
    everywhere = measured.all(axis=1)
    sizes = ", ".join(f"{name!r} {len(input_genes):,}" for name, input_genes in genes.items())
    logger.info("Genes: %s; %s in all of them.", sizes, f"{everywhere.sum():,}")
    if join == "outer":
        return joined, measured
    if not everywhere.any():
        raise ValueError('No gene is in all the studies. Use `join="outer"`.')
    return joined[everywhere], measured[everywhere]


def _stack(inputs: Mapping[str, AnnData], maps: Mapping[str, GeneMap], genes: pd.Index) -> AnnData:
    inputs, maps = dict(inputs), dict(maps)
    for name, data in inputs.items():
        if _has_transcripts(data) and maps[name].summed is not None:
            inputs[name], maps[name] = _length_scaled(name, data, maps[name])
    matrices = [_matrices(data) for data in inputs.values()]
    every_layer = list(dict.fromkeys(layer for layers in matrices for layer in layers))
    kept = [layer for layer in every_layer if all(layer in layers for layers in matrices)]
    if not kept:
        raise ValueError("The inputs have neither `X` nor a layer in common. Put each one's data in `X`.")
    if dropped := [layer or "X" for layer in every_layer if layer not in (*kept, "sum")]:
        logger.warning("Leaving out the layers %s, which some inputs lack.", listing(dropped))
    positions, stacked = [genes.get_indexer(maps[name].genes) for name in inputs], {}
    for layer in kept:
        parts = [maps[name].apply(_loaded(its[layer]), name, layer) for name, its in zip(inputs, matrices, strict=True)]
        stacked[layer] = stack_matrices(parts, positions, len(genes))
    var = [data.var.iloc[maps[name].features].set_axis(maps[name].genes) for name, data in inputs.items()]
    obs = stack_obs({name: data.obs for name, data in inputs.items()})
    return AnnData(stacked.pop(None, None), obs=obs, var=merge_var(var, genes), layers=stacked)


def _has_transcripts(data: AnnData | pd.DataFrame) -> bool:
    return isinstance(data, AnnData) and all(layer in data.layers for layer in TRANSCRIPT_LAYERS)


def _length_scaled(name: str, data: AnnData, gene_map: GeneMap) -> tuple[AnnData, GeneMap]:
    """Sum transcripts as `io.read_matrix` does. Their TPM and lengths are used up."""
    layers = {layer: _loaded(matrix) for layer, matrix in _matrices(data).items()}
    tpm, lengths = (layers.pop(layer) for layer in TRANSCRIPT_LAYERS)
    for layer, matrix in layers.items():
        layers[layer] = gene_map.apply(matrix, name, layer)  # which refuses logs
        if layer is None:
            layers[layer] = length_scaled_counts(matrix, tpm, lengths, gene_map.summed)
    var = data.var.iloc[gene_map.features].set_axis(gene_map.genes)
    genes = AnnData(layers.pop(None, None), obs=data.obs, var=var, layers=layers)
    return genes, GeneMap(gene_map.genes, np.arange(len(var)), None)


def _matrices(data: AnnData) -> dict[str | None, Any]:
    """Return the layers, with `X`, or the sums of `sc.get.aggregate`, under `None`."""
    layers = {name: matrix for name, matrix in data.layers.items() if name is not None}
    main = layers["sum"] if is_aggregate(data) else data.X
    return layers if main is None else {None: main, **layers}


def _loaded(matrix: Any) -> Any:
    matrix = in_memory(matrix)
    return matrix if sparse.issparse(matrix) else np.asarray(matrix)


def _means(data: AnnData) -> np.ndarray:
    matrix = _loaded(next(iter(_matrices(data).values())))
    return np.asarray(matrix.mean(axis=0) if sparse.issparse(matrix) else pd.DataFrame(matrix).mean()).ravel()
