// Elements and numbers. Text only ever enters the page as a text node, so no label becomes markup.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const button = (label, onclick, properties) => element("button", { type: "button", onclick, ...properties }, label);
const note = (text) => element("p", { className: "note" }, text);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const distinct = (values) => [...new Set(values)];
const isMissing = (value) => value === undefined || value === "" || Number.isNaN(value);

function select(label, options, onchange) {
  const made = element("select", { ariaLabel: label }, ...options.map((text) => element("option", {}, text)));
  made.onchange = () => onchange(made.selectedIndex);
  return made;
}

function shown(value) {
  if (isMissing(value)) return "";
  if (typeof value !== "number") return value;
  const size = Math.abs(value);
  let text = Number.isInteger(value) ? String(value) : value.toPrecision(3);
  if (size >= 100 && (size < 1e9 || size === Infinity)) text = Math.round(value).toLocaleString("en");
  else if (size > 0 && (size < 1e-3 || size >= 1e9)) text = value.toExponential(1);
  return text.replaceAll("-", "−");
}

function listed(names, limit = 30) {
  const rest = names.length > limit ? ` and ${(names.length - limit).toLocaleString("en")} more` : "";
  return names.slice(0, limit).join(", ") + rest;
}
