// Finds genes by their names, and keeps the list that the reader has chosen.

const geneName = (gene) => contents.genes.symbols?.[gene] ?? contents.genes.ids[gene];
const namesOf = (gene) => distinct([geneName(gene), contents.genes.ids[gene]]);
const fullName = (gene) => namesOf(gene).join(" · ");
// What a cell of a table says.
const worded = (column, value) => (column === "gene" ? geneName(value) : shown(value));

// Ensembl's IDs match whatever their version.
const plain = (name) => name.toLowerCase().replace(/^(ens[a-z]*\d+)\.\d+$/, "$1");

const genesByName = once((genes) => {
  const index = new Map();
  genes.ids.forEach((_, gene) => {
    for (const name of distinct(namesOf(gene).map(plain))) index.set(name, [...(index.get(name) ?? []), gene]);
  });
  return index;
});

// Letter case decides only between genes that differ in nothing else, such as a fly's dl and Dl.
function genesCalled(name) {
  const found = genesByName(contents.genes).get(plain(name)) ?? [];
  const exact = found.filter((gene) => namesOf(gene).includes(name));
  return exact.length ? exact : found;
}

function namesIn(text) {
  if (genesCalled(text.trim()).length) return [text.trim()];
  return distinct(text.split(/[\s,;]+/).map((name) => name.replace(/^["']|["']$/g, "")).filter(Boolean));
}

// Maps the genes that match to their rank: 0 for the name itself, 1 if a name starts with the text, 2 if it has it.
function geneMatches(text) {
  const names = namesIn(text);
  const ranks = new Map(names.flatMap(genesCalled).map((gene) => [gene, 0]));
  if (names.length !== 1) return ranks;
  const wanted = plain(names[0]);
  for (const [name, genes] of genesByName(contents.genes)) {
    const at = name.indexOf(wanted);
    for (const gene of at < 0 ? [] : genes) ranks.set(gene, Math.min(ranks.get(gene) ?? 2, at ? 2 : 1));
  }
  return ranks;
}

// Tables show only these genes, and figures mark them.
const chosen = { genes: new Set(), listeners: [] };

function chooseGenes(genes) {
  chosen.genes = new Set(genes);
  for (const listener of chosen.listeners) listener();
}
