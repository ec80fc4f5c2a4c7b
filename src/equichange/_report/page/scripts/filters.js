// Decides which rows a table shows, and in which order.

// How a study must call a gene, for each choice of its filter.
const CALL_CHOICES = { any: null, called: ["up", "down", "changed"], up: ["up"], down: ["down"], "not called": ["none", "untested"] };

// Returns a function that ranks a row for a search: 0 for an exact name, 1 and 2 for parts of one, or nothing.
function searcher(table, columns, text) {
  const genes = columns.get("gene");
  if (genes) {
    const ranks = geneMatches(text);
    return (row) => ranks.get(genes[row]);
  }
  const spaced = (name) => name.toLowerCase().replaceAll("_", " ");
  const wanted = spaced(text);
  const rankOf = once((name) => (spaced(name) === wanted ? 0 : spaced(name).startsWith(wanted) ? 1 : spaced(name).includes(wanted) ? 2 : undefined));
  const searched = table.names.map((name) => columns.get(name));
  // A set is also found by one of its genes.
  const members = columns.get("genes");
  const symbols = namesIn(text).flatMap(genesCalled).flatMap(namesOf);
  const hasGene = (row) => symbols.length && members?.[row].split(";").some((name) => symbols.includes(name));
  return (row) => (hasGene(row) ? 0 : d3.min(searched, (values) => rankOf(values[row])));
}

async function matchingRows(table, { search, where, called, genes: wanted, sort }) {
  const columns = await columnsOf(table);
  const genes = columns.get("gene");
  let rows = await rowsWhere(table, where);
  if (genes && wanted.size) rows = rows.filter((row) => wanted.has(genes[row]));
  for (const [study, states] of called) {
    const stateOf = await statesOf(contents.calls[table.calls]);
    rows = rows.filter((row) => states.includes(stateOf(study, genes[row])));
  }
  const rankOf = search && searcher(table, columns, search);
  if (rankOf) rows = rows.filter((row) => rankOf(row) !== undefined);
  if (sort) rows = sorted(rows, sort.values(columns), sort.sign);
  return rankOf ? rows.sort((a, b) => rankOf(a) - rankOf(b)) : rows;
}

// Missing values come last in either order.
function sorted(rows, values, sign) {
  const known = rows.filter((row) => !isMissing(values[row]));
  known.sort((a, b) => sign * ((values[a] > values[b]) - (values[a] < values[b])));
  return known.concat(rows.filter((row) => isMissing(values[row])));
}

// Returns the controls that change a table's `state`.
function filterControls(table, state, update) {
  const label = table.names[0] === "gene" ? "Find genes in this table" : "Search this table";
  const search = element("input", { type: "search", placeholder: label, ariaLabel: label });
  search.oninput = () => ((state.search = search.value.trim()), update());
  const choices = table.columns.filter((column) => column.choices).map(({ name, label, choices }) =>
    select(label, [`${label}: all`, ...choices], (at) => {
      if (at) state.where[name] = choices[at - 1];
      else delete state.where[name];
      update();
    }),
  );
  const calls = contents.calls[table.calls];
  return [search, ...choices, calls?.studies.length > 1 && callFilter(calls, state, update)];
}

function callFilter({ studies, meaning, is_signed }, state, update) {
  const choices = Object.keys(CALL_CHOICES).filter((choice) => is_signed || !["up", "down"].includes(choice));
  const summary = element("summary", {}, "Filter by where genes are called");
  const filter = element("details", { className: "called" }, summary);
  const choice = ({ label }, study) =>
    select(`Call in ${label}`, choices, (at) => {
      if (at) state.called.set(study, CALL_CHOICES[choices[at]]);
      else state.called.delete(study);
      summary.textContent = `Filter by where genes are called${state.called.size ? ` (${state.called.size} set)` : ""}`;
      update();
    });
  const fill = () => {
    const labelled = studies.map((study, at) => element("label", {}, element("span", {}, study.label), choice(study, at)));
    filter.append(note(meaning), element("div", {}, ...labelled));
  };
  filter.addEventListener("toggle", fill, { once: true });
  return filter;
}
