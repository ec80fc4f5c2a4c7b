// The page's search: a name opens its gene, and a list also narrows every table to its genes.

const N_SUGGESTIONS = 8;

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
      if (names.length) status.append(`Not in this data: ${listed(names, 5)}. Its genes have names such as ${fullName(0)}.`);
      return suggest(nearest());
    }
    suggest([]);
    chooseGenes(genes);
    const reset = button("Show all genes", () => ((input.value = ""), clear(), input.focus()), { className: "link" });
    status.append("Tables show only ", button(`your ${counted(genes.length, "gene")}`, () => showList(names), { className: "link" }), ". ", reset);
    showList(names);
  };
}
