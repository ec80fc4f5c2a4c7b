// The window that opens on a gene, or on a list of them.

// A figure has at most so many studies or genes. The tables below it have all.
const MAX_STUDIES = 60;
const MAX_GENES = 100;
const WHY_NO_ESTIMATE = { untested: "not tested", none: "no call; left out", up: "up; left out", down: "down; left out", changed: "called; left out" };

const dialog = document.querySelector("dialog");
dialog.querySelector(".close").onclick = () => dialog.close();
dialog.onclick = (event) => event.target === dialog && dialog.close();

// Opens the window, and returns its empty body. What an earlier call still adds goes to a body that is gone.
function openWindow(title, subtitle) {
  const body = element("div", { className: "body", ariaBusy: true });
  dialog.querySelector("h2").replaceChildren(title, " ", element("span", { className: "subject" }, subtitle));
  dialog.querySelector(".body").replaceWith(body);
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("h2").focus();
  dialog.scrollTop = 0;
  return body;
}

async function addFigure(body, name, parts) {
  const holder = body.appendChild(element("div", { className: "figure" }));
  await makeFigure(holder, name, parts, 2)();
}

// Returns a row per study for each gene, also where the table has none.
async function estimatesOf(view, genes) {
  const table = contents.tables[view.chart.table];
  const calls = contents.calls[table.calls];
  const stateOf = await statesOf(calls);
  const rows = await matchingRows(table, { where: {}, called: [], genes: new Set(genes) });
  const found = d3.index(await recordsAt(table, rows), (row) => row.gene, (row) => row.study, (row) => row.group ?? "");
  return genes.map((gene) =>
    calls.studies.map(({ study, group, label }, at) => {
      const row = found.get(gene)?.get(study)?.get(group);
      const why = row ? row.status?.replaceAll("_", " ").replace(/^low$/, "not tested").replace(/^tested$/, `no estimate; adj. p ${shown(row.padj)}`) : WHY_NO_ESTIMATE[stateOf(at, gene)];
      const estimate = row?.[view.chart.x.column] ?? NaN;
      return { ...row, [view.chart.x.column]: estimate, gene, label, state: stateOf(at, gene), note: Number.isNaN(estimate) ? why : "" };
    }),
  );
}

const isCalled = (row) => CALL_CHOICES.called.includes(row.state);

function summaryOf(rows) {
  const names = (state) => rows.filter((row) => row.state === state).map((row) => row.label);
  const words = { up: "Up in", down: "Down in", changed: "Changed in", none: "No call in", untested: "Not tested in" };
  const sentence = (state) => `${words[state]} ${names(state).length === rows.length && rows.length > 2 ? `all ${shown(rows.length)}` : listed(names(state), 6)}.`;
  return Object.keys(words).filter((state) => names(state).length).map(sentence).join(" ");
}

async function showGene(gene, back) {
  const [name, ...otherNames] = namesOf(gene);
  const body = openWindow(name, otherNames.join(" · "));
  if (back) body.append(button("← Back to the list", back, { className: "link" }));
  const main = await addMainResult(body, gene);
  for (const view of contents.views) {
    const [rows] = await estimatesOf(view, [gene]);
    body.append(element("h3", {}, view.title));
    if (view.chart.colors.column === "call") body.append(element("p", { className: "summary" }, summaryOf(rows)));
    const strongest = d3.sort(rows.filter((row) => "pval" in row), (row) => row.pval).slice(0, MAX_STUDIES);
    const pooled = await pooledRows(view, gene);
    const drawn = [...(rows.length > MAX_STUDIES ? strongest : rows).map(({ gene, ...row }) => row), ...pooled];
    const headings = new Map(contents.tables[view.chart.table].columns.map((column) => [column.name, column.label]));
    const chart = { ...view.chart, label: "label", note: "note", block: "pooled" };
    if (drawn.length) {
      await addFigure(body, `${name} - ${view.title}`, [{ label: name, chart, data: () => ({ rows: drawn, headings }) }]);
      body.append(note(view.caption));
    }
    if (rows.length > MAX_STUDIES && strongest.length) body.append(note(`These are the ${strongest.length} of ${shown(rows.length)} with the strongest evidence.`));
    if (rows.some((row) => !("pval" in row) && row.state !== "untested")) {
      body.append(note("Where the gene ranks low, its numbers were left out to keep this file small."));
    }
    await addSamples(body, view, gene, rows);
  }
  await addResults(body, [gene], main);
  body.ariaBusy = false;
}

async function pooledRows(view, gene) {
  const rows = [];
  for (const { table, column, label } of view.pooled) {
    for (const row of await recordsWhere(contents.tables[table], { gene })) {
      const { ci_low, ci_high, padj } = row;
      const estimate = { log_fc: row[column], ci_low, ci_high, padj, call: "pooled", pooled: true };
      if (!Number.isNaN(row[column])) rows.push({ ...estimate, label: [label, row.group].filter(Boolean).join(", ") });
    }
  }
  return rows;
}

async function addSamples(body, view, gene, estimates) {
  const parts = [];
  for (const figure of view.samples) {
    const values = await sampleValues(figure, gene);
    if (!values && view.has_all_samples) return;
    if (!values) return body.append(note(`To keep this file small, it has the samples of only the ${shown(figure.ranges.length)} genes that rank highest. This gene is not among them.`));
    const data = await dataOf(figure.chart);
    [...data.rows, ...data.lines].forEach((row, at) => (row.value = values[at]));
    // On an axis of doses, a line marks each series' estimate.
    const own = figure.marks_estimates ? estimates.filter((row) => (row.group ?? "") === figure.label) : [];
    const lowest = d3.min(data.lines.filter((row) => row.dose > 0), (row) => row.x);
    data.rules = own.map((row) => ({ series: row.study, at: placer(view.chart.x)(row) })).filter(({ at }) => at >= lowest);
    const label = [geneName(gene), figure.label].filter(Boolean).join(", ");
    if (values.some(Number.isFinite)) parts.push({ label, chart: figure.chart, data: () => data });
  }
  if (parts.length) await addFigure(body, "Samples", parts);
  if (parts.length || view.samples_problem) body.append(note(view.samples_problem || view.samples_caption));
}

const geneTables = () => contents.tables.filter((table) => table.names[0] === "gene" && table.length);

function factsOf(table, record) {
  const columns = table.columns.filter(({ name }) => name !== "gene" && !isMissing(record[name])).slice(0, 6);
  return columns.map((column) => element("span", {}, element("span", { className: "where" }, `${column.label}: `), shown(record[column.name])));
}

// A comparison can call a gene that no study calls alone, so its verdict comes first. Returns the table that has it.
async function addMainResult(body, gene) {
  const [table] = geneTables();
  if (!table || contents.views.some((view) => contents.tables[view.chart.table] === table)) return;
  const records = await recordsWhere(table, { gene });
  if (records.length !== 1) return;
  body.append(element("p", { className: "facts" }, element("strong", {}, table.title), ...factsOf(table, records[0])));
  return table;
}

// Shows what each table says of some genes: in a line if that is one row, and otherwise as a table.
async function addResults(body, genes, shownAbove) {
  body.append(element("h3", {}, shownAbove ? "In the other results" : "In each result"));
  for (const table of geneTables().filter((table) => table !== shownAbove)) {
    const rows = await matchingRows(table, { where: {}, called: [], genes: new Set(genes) });
    const title = element("strong", {}, table.title);
    if (rows.length > 1 || (rows.length && genes.length > 1)) {
      const holder = element("div", { className: "table" });
      const folded = body.appendChild(element("details", {}, element("summary", {}, title, ` (${counted(rows.length, "row")})`), holder));
      folded.addEventListener("toggle", makeTable(holder, table, new Set(genes)), { once: true });
      continue;
    }
    const [record] = await recordsAt(table, rows);
    const lacking = table.length < table.n_rows ? "Not among the rows that this page has room for." : "No row.";
    body.append(element("p", { className: "facts" }, title, ...(record ? factsOf(table, record) : [lacking])));
  }
}

async function showList(names, title = "Your list") {
  const genes = distinct(names.flatMap(genesCalled));
  const unknown = names.filter((name) => !genesCalled(name).length);
  const body = openWindow(title, `${shown(names.length - unknown.length)} of ${counted(names.length, "name")} found`);
  if (unknown.length) body.append(element("p", { className: "warning" }, `Not in this data: ${listed(unknown, 200)}.`));
  if (genes.length) {
    const back = () => showList(names, title);
    const links = genes.map((gene) => button(geneName(gene), () => showGene(gene, back), { className: "link", title: fullName(gene) }));
    body.append(element("p", { className: "gene-links" }, ...links));
    for (const view of contents.views) await addHeatmap(body, view, genes, title);
    await addResults(body, genes);
  }
  body.ariaBusy = false;
}

async function addHeatmap(body, view, genes, title) {
  const byGene = await estimatesOf(view, genes.slice(0, MAX_GENES));
  const nCalls = byGene[0].map((_, study) => d3.sum(byGene, (rows) => isCalled(rows[study])));
  const kept = new Set(d3.sort(d3.range(nCalls.length), (study) => -nCalls[study]).slice(0, MAX_STUDIES));
  const rows = byGene.flatMap((own) => own.filter((_, study) => kept.has(study))).map((row) => ({ ...row, called: isCalled(row) ? "yes" : "no" }));
  const headings = new Map(contents.tables[view.chart.table].columns.map((column) => [column.name, column.label]));
  const reach = d3.quantile(rows, 0.95, (row) => Math.abs(row.log_fc)) || 1;
  const axes = { row: { column: "gene" }, column: { column: "label" }, value: view.chart.x };
  let chart = { kind: "Matrix", ...axes, ramp: contents.ramp, limits: [-reach, reach], marked: "called", shown: ["ci_low", "ci_high", "padj"] };
  let caption = "A dot marks a call. A grey cell has no estimate on this page.";
  if (view.chart.x.column !== "log_fc") {
    for (const row of rows) row.label = kept.size > 1 ? `${geneName(row.gene)}, ${row.label}` : geneName(row.gene);
    [chart, caption] = [{ ...view.chart, label: "label", note: "note" }, view.caption];
  }
  body.append(element("h3", {}, view.title));
  await addFigure(body, title, [{ label: "", chart, data: () => ({ rows, headings }) }]);
  if (genes.length > MAX_GENES) caption += ` These are the first ${MAX_GENES} genes.`;
  if (kept.size < nCalls.length) caption += ` These are the ${kept.size} of ${shown(nCalls.length)} that call most of the genes.`;
  body.append(note(caption));
}
