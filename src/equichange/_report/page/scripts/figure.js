// A figure around its charts: choosing a study or group, naming points by pointer or keys, and saving.

const KINDS = { Scatter: drawScatter, Rows: drawRows, Matrix: drawMatrix };
const REACH = 22; // pixels from the pointer to a point
const PANEL_WIDTH = 330;

// Reads the rows of a chart that Python declared.
async function dataOf(chart, where) {
  const table = chart.rows ?? contents.tables[chart.table];
  return {
    rows: await recordsWhere(table, chart.rows ? {} : where),
    lines: chart.lines ? await recordsWhere(chart.lines) : [],
    headings: new Map(table.columns.map((column) => [column.name, column.label])),
  };
}

// Fills a holder with some parts, each `{ label, chart, data() }`. Returns the function that draws them.
function makeFigure(holder, name, parts, maxPanels = 3) {
  const areSmall = parts.every(({ chart }) => chart.kind === "Scatter");
  holder.classList.toggle("small", areSmall);
  const room = Math.max(1, Math.floor(holder.clientWidth / PANEL_WIDTH));
  const nPanels = Math.min(parts.length, areSmall ? Math.min(room, maxPanels) : 1);
  const panels = d3.range(nPanels).map((at) => makePanel(name, parts, at, nPanels < parts.length));
  holder.replaceChildren(...panels.map((panel) => panel.node));
  return () => Promise.all(panels.map((panel) => panel.draw()));
}

function makePanel(name, parts, first, hasChoice) {
  let [part, drawn, width] = [parts[first], undefined, 0];
  const area = element("div", { className: "chart", tabIndex: 0, role: "group" });
  const pointer = makePointer(area, () => drawn);
  const fileName = () => [name, part.label].filter(Boolean).join(" - ");
  const saves = Object.entries({ SVG: saveSvg, PDF: savePdf }).map(([format, save]) =>
    button(format, () => save(fileName(), drawn.svg), { ariaLabel: `Save this figure as ${format}` }),
  );
  const choice = hasChoice && select("What this figure shows", parts.map((part) => part.label), (at) => ((part = parts[at]), draw()));
  if (choice) choice.selectedIndex = first;
  const tools = element("div", { className: "tools" }, choice, element("span", { className: "downloads" }, "Save", ...saves));
  const node = element("div", { className: "panel" }, tools, area, pointer.tip);

  async function draw() {
    const wanted = part;
    const data = await wanted.data();
    if (wanted !== part || !area.clientWidth) return;
    width = area.clientWidth;
    const made = KINDS[part.chart.kind](part.chart, data, width, part.label);
    drawn = made && { ...made, chart: part.chart, headings: data.headings };
    made?.svg.setAttribute("aria-hidden", true);
    area.ariaLabel = `${fileName()}. The arrow keys go through its points.`;
    area.replaceChildren(made?.svg ?? note(`${part.label ? `${part.label}: there` : "There"} is nothing to draw.`), pointer.ring);
    for (const save of saves) save.disabled = !made;
    pointer.hide();
  }
  new ResizeObserver(() => width && area.clientWidth && width !== area.clientWidth && draw()).observe(area);
  return { node, draw };
}

function makePointer(area, current) {
  const ring = element("div", { className: "ring", hidden: true });
  const tip = element("div", { className: "tip", role: "status", hidden: true });
  let at = -1;
  const hide = () => ([at, ring.hidden, tip.hidden] = [-1, true, true]);

  function show(index, howToOpen) {
    const { points, chart, facts, headings } = current();
    if (!points[index]) return hide();
    const { x, y, row } = points[(at = index)];
    const nameColumns = chart.kind === "Matrix" ? [chart.row.column, chart.column.column] : [chart.name, chart.label];
    const names = nameColumns.filter((column) => column in row).map((column) => worded(column, row[column]));
    const values = facts.map((axis) => [axis.scale === "p" ? "p" : axis.label, axis.scale === "ln" ? Math.exp(row[axis.column]) : row[axis.column]]);
    values.push(...chart.shown.map((column) => [headings?.get(column) ?? column, row[column]]));
    const lines = values.filter(([, value]) => !isMissing(value)).map(([label, value]) => `${label}: ${shown(value)}`);
    tip.replaceChildren(element("strong", {}, names.join(", ")), lines.join("\n"), "gene" in row ? element("em", {}, howToOpen) : "");
    ring.hidden = tip.hidden = false;
    Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
    const left = Math.max(0, Math.min(x - area.scrollLeft - tip.offsetWidth / 2, area.clientWidth - tip.offsetWidth));
    const top = area.offsetTop + (y > tip.offsetHeight + 14 ? y - tip.offsetHeight - 14 : y + 14);
    Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
  }

  function nearest({ clientX, clientY }) {
    const { svg, points } = current();
    const { left, top } = svg.getBoundingClientRect();
    const distance = ({ x, y }) => Math.hypot(left + x - clientX, top + y - clientY);
    const index = d3.minIndex(points, distance);
    return index >= 0 && distance(points[index]) <= REACH ? index : -1;
  }

  const open = () => at >= 0 && "gene" in current().points[at].row && showGene(current().points[at].row.gene);
  // A finger cannot hover, so its first tap names a point, and the second opens it.
  let isTouch = false;
  area.onpointerdown = (event) => (isTouch = event.pointerType === "touch");
  area.onpointermove = (event) => event.pointerType !== "touch" && current() && show(nearest(event), "Click to open");
  area.onpointerleave = (event) => event.pointerType !== "touch" && hide();
  area.onblur = hide;
  area.onclick = (event) => {
    if (!current()) return;
    const wasNamed = nearest(event) === at;
    show(nearest(event), isTouch ? "Tap again to open" : "Click to open");
    if (wasNamed || !isTouch) open();
  };
  area.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!current() || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (!step) return open();
    show(Math.min(Math.max(at + step, 0), current().points.length - 1), "Enter opens it");
    ring.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  return { ring, tip, hide };
}
