// A table in pages. Its first column stays in view, and says what a row is about: the gene, with its study and group.

const PAGE_LENGTH = 10;
const LONG_TEXT = 60;

// Fills a holder with a table and its controls, or with the rows of some `genes` alone. Returns the function that draws it.
function makeTable(holder, table, genes) {
  const state = { search: "", where: {}, called: new Map(), genes, sort: undefined };
  const described = new Map(table.columns.map((column) => [column.name, column]));
  const [name, ...context] = table.names.length ? [...table.names, ...table.context] : [table.columns[0].name];
  // With symbols, the IDs have a column of their own.
  const others = table.columns.filter((column) => ![name, ...context, "symbol"].includes(column.name));
  const hasIds = name === "gene" && contents.genes.symbols;
  const idsOf = (columns) => Array.from(columns.get("gene"), (gene) => contents.genes.ids[gene]);
  let [rows, start, turn] = [[], 0, 0];

  function header(label, column, values) {
    const className = `${column.is_text ? "text" : "number"}${label.length > 18 ? " long" : ""}`;
    const cell = element("th", { scope: "col", className, title: column.meaning });
    cell.append(button(label, () => {
      const sign = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of head.children) other.ariaSort = null;
      cell.ariaSort = sign > 0 ? "ascending" : "descending";
      state.sort = { values, sign };
      update();
    }));
    return cell;
  }
  const valuesOf = (name) => (columns) => (name === "gene" ? Array.from(columns.get(name), geneName) : columns.get(name));
  const head = element("tr", {},
    header([name, ...context].map((name) => described.get(name).label).join(" · "), described.get(name), valuesOf(name)),
    ...others.map((column) => header(column.label, column, valuesOf(column.name))),
    hasIds && header("ID", described.get("gene"), idsOf),
  );
  const body = element("tbody");
  const scroller = element("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: `Table: ${table.title}` });
  scroller.append(element("table", {}, element("thead", {}, head), body));
  const cue = scrollCue(scroller, head);
  const info = element("span", { className: "note", role: "status" });
  const turner = (label, step) => button(label, () => {
    if (start + step >= 0 && start + step < rows.length) (start += step), showPage();
  });
  const [previous, next] = [turner("Previous", -PAGE_LENGTH), turner("Next", PAGE_LENGTH)];

  function line(record) {
    const title = name === "gene" ? geneButton(record.gene) : breakable(worded(name, record[name]));
    const labels = context.map((name) => record[name]).filter(Boolean).join(", ");
    const where = labels && `${{ gene: "in ", set: "in ", study_a: "and " }[name] ?? ""}${labels}`;
    const first = element("th", { scope: "row" }, element("div", {}, title, " ", where && element("span", { className: "where" }, where)));
    const id = hasIds && element("td", {}, contents.genes.ids[record.gene]);
    return element("tr", {}, first, ...others.map((column) => cellOf(column, record[column.name], record[name])), id);
  }

  async function showPage() {
    body.replaceChildren(...(await recordsAt(table, rows.slice(start, start + PAGE_LENGTH))).map(line));
    const span = `${shown(start + 1)} to ${shown(Math.min(start + PAGE_LENGTH, rows.length))} of ${counted(rows.length, "row")}`;
    const filtered = rows.length < table.length && !genes ? ` that match${chosen.genes.size && name === "gene" ? " your list" : ""}` : "";
    info.textContent = rows.length ? span + filtered : "No row matches.";
    previous.hidden = next.hidden = rows.length <= PAGE_LENGTH;
    [previous.ariaDisabled, next.ariaDisabled] = [start === 0, start + PAGE_LENGTH >= rows.length];
    cue.update();
  }

  async function update() {
    const own = ++turn;
    const found = await matchingRows(table, { ...state, genes: genes ?? chosen.genes });
    if (own !== turn) return;
    [rows, start] = [found, 0];
    await showPage();
  }

  async function save(write) {
    await update();
    const columns = await columnsOf(table);
    const { ids, symbols } = contents.genes;
    const value = (name, row) => (name === "gene" || name === "symbol" ? (name === "gene" ? ids : symbols)[columns.get("gene")[row]] : columns.get(name)[row]);
    await write(table.name, [table.columns.map((column) => column.file), ...rows.map((row) => table.columns.map(({ name }) => value(name, row)))]);
  }
  const saves = Object.entries({ Excel: saveExcel, CSV: saveCsv }).map(([format, write]) =>
    button(format, () => save(write), { title: "Download the rows that match" }),
  );
  const controls = table.length > PAGE_LENGTH && !genes ? filterControls(table, state, update) : [];
  holder.replaceChildren(
    element("div", { className: "controls" }, ...controls),
    cue.node,
    scroller,
    element("div", { className: "tools" }, info, previous, next, element("span", { className: "downloads" }, "Download", ...saves)),
  );
  return update;
}

const geneButton = (gene) => button(geneName(gene), () => showGene(gene), { className: "link" });

// The names of gene sets may wrap after an underscore.
const breakable = (text) => element("span", {}, ...text.split(/(?<=_)/).flatMap((piece) => [piece, element("wbr")]));

function cellOf(column, value, rowName) {
  const cell = element("td", { className: column.is_text ? "text" : "number" }, shown(value));
  if (column.name === "genes" && value) {
    const names = value.split(";");
    cell.replaceChildren(button(listed(names, 4), () => showList(names, rowName), { className: "link" }));
  } else if (value.length > LONG_TEXT) {
    cell.replaceChildren(element("details", {}, element("summary", {}, `${value.slice(0, LONG_TEXT - 15)}…`), value));
  }
  return cell;
}

// Says how many columns lie off to the right, and scrolls to them.
function scrollCue(scroller, head) {
  const step = () => scroller.clientWidth - head.firstChild.offsetWidth - 40;
  const more = button("", () => scroller.scrollBy({ left: Math.max(step(), 80) }), { className: "link", tabIndex: -1 });
  function update() {
    const edge = scroller.getBoundingClientRect().right + 2;
    const hidden = [...head.children].filter((cell) => cell.getBoundingClientRect().right > edge).length;
    more.textContent = hidden ? `${counted(hidden, "more column")} →` : "";
    scroller.classList.toggle("has-more", hidden > 0);
  }
  scroller.onscroll = update;
  new ResizeObserver(update).observe(scroller);
  return { node: element("div", { className: "cue" }, more), update };
}
