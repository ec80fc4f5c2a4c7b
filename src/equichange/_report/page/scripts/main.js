// Starts the page. All controls are there at once, so that Tab reaches them. What is in view is drawn first.

async function start() {
  document.documentElement.classList.add("has-scripts");
  contents = await unpacked(document.body.dataset.contents).json();
  activateSearch(document.querySelector("form"));
  activateCopying(document.querySelector("#methods"));

  const waiting = new Map();
  for (const holder of document.querySelectorAll("[data-figure], [data-table]")) {
    const { figure, table } = holder.dataset;
    waiting.set(holder, figure ? figureIn(holder, contents.figures[figure]) : makeTable(holder, contents.tables[table]));
  }
  async function draw(holder) {
    const update = waiting.get(holder);
    if (!waiting.delete(holder)) return;
    chosen.listeners.push(update);
    await update().catch(reportError); // no figure's fault is to stop the rest
    holder.classList.add("drawn");
  }
  const approaching = new IntersectionObserver((entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)), { rootMargin: "300px" });
  for (const holder of waiting.keys()) approaching.observe(holder);
  document.documentElement.classList.add("is-ready");
  // The rest follows in pauses, so that printing and the browser's own search find it. An open gene comes first.
  for (const holder of [...waiting.keys()].filter((holder) => !holder.closest("details"))) {
    do await new Promise((resolve) => setTimeout(resolve, 40));
    while (dialog.open);
    await draw(holder);
  }
}

function figureIn(holder, { name, parts }) {
  const readable = parts.map(({ label, where, chart }) => ({ label, chart, data: () => dataOf(chart, where) }));
  return makeFigure(holder, name, readable);
}

function activateCopying(section) {
  const copy = section.querySelector("button");
  copy.onclick = async () => {
    const paragraphs = [...section.querySelectorAll(".copied")].map((part) => part.textContent.trim());
    await navigator.clipboard.writeText(paragraphs.join("\n\n"));
    section.querySelector("[role=status]").textContent = "Copied.";
  };
}

start();
