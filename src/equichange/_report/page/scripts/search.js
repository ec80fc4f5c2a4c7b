// The page's search: a name opens its gene, and a list also narrows every table to its genes.

const N_SUGGESTIONS = 8;

function whyNotFound(names, near) {
  const labels = contents.calls.flatMap((calls) => calls.studies.flatMap(({ study, group }) => [study, group]));
  const label = labels.find((label) => label && plain(label) === plain(names.join(" ")));
  if (label) return `${label} is a study, perturbation or group here, but no measured gene. Search a table for its rows, or choose it above a figure.`;
  if (near.length) return `No gene has just this name. Choose one of those that contain it.`;
  return `Not in this data: ${listed(names, 5)}. Its genes have names such as ${fullName(0)}.`;
}

function activateSearch(form) {
  const [input, options, status] = ["input", "[role=listbox]", "[role=status]"].map((query) => form.querySelector(query));
  let [suggested, active] = [[], -1];

  function suggest(genes) {
    [suggested, active] = [genes, -1];
    const option = (gene, at) =>
      element("li", { role: "option", id: `suggestion-${at}`, onmousedown: (event) => event.preventDefault(), onclick: () => open(gene) }, fullName(gene));
    options.replaceChildren(...genes.map(option));
    input.ariaExpanded = genes.length > 0;
    input.removeAttribute("aria-activedescendant");
  }

  function nearest() {
    const ranks = namesIn(input.value).length === 1 ? geneMatches(input.value) : new Map();
    return d3.sort(ranks.keys(), (gene) => ranks.get(gene), (gene) => geneName(gene).length, geneName).slice(0, N_SUGGESTIONS);
  }

  function open(gene) {
    suggest([]);
    showGene(gene);
  }

  function clear() {
    status.replaceChildren();
    if (chosen.genes.size) chooseGenes([]);
  }

  input.oninput = () => {
    if (!input.value || !chosen.genes.size) clear();
    suggest(nearest());
  };
  input.onblur = () => suggest([]);
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !suggested.length) return;
    event.preventDefault();
    active = Math.min(Math.max(active + step, 0), suggested.length - 1);
    [...options.children].forEach((option, at) => (option.ariaSelected = at === active));
    input.setAttribute("aria-activedescendant", `suggestion-${active}`);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (active >= 0) return open(suggested[active]);
    const names = namesIn(input.value);
    const genes = distinct(names.flatMap(genesCalled));
    clear();
    if (names.length === 1 && genes.length === 1) return open(genes[0]);
    if (!genes.length) {
      const near = nearest();
      if (names.length) status.append(whyNotFound(names, near));
      return suggest(near);
    }
    suggest([]);
    chooseGenes(genes);
    const reset = button("Show all genes", () => ((input.value = ""), clear(), input.focus()), { className: "link" });
    status.append("Tables show only ", button(`your ${counted(genes.length, "gene")}`, () => showList(names), { className: "link" }), ". ", reset);
    showList(names);
  };
}
