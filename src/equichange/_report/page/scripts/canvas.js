// What the kinds of chart share: text that fits, scales, colours, and a legend within the SVG, so that it is saved too.

const FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif";
const FONT_SIZE = 12;
const LINE = 14;
const INK = "#333333";
const FAINT = "#999999";
const PALE = "#dddddd";
const MAX_LEGEND = 16;

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: `${FONT_SIZE}px ${FONT}` });
const widthOf = (text) => ruler.measureText(text).width;
const widest = (texts) => Math.ceil(d3.max(texts, widthOf) ?? 0);

// Breaks text into lines, after spaces and underscores where it can.
function wrapped(text, width, maxLines = 6) {
  const lines = [""];
  for (const word of text.match(/[^\s_]*[\s_]?/g)) {
    for (const piece of widthOf(word) > width ? [...word] : [word]) {
      if (lines.at(-1) && widthOf((lines.at(-1) + piece).trimEnd()) > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  const kept = lines.slice(0, maxLines).map((line) => line.trimEnd());
  return lines.length > maxLines ? [...kept.slice(0, -1), `${kept.at(-1).slice(0, -1)}…`] : kept;
}

// Returns where a row's value in a column lies on an axis.
function placer({ column, scale }, other = column) {
  if (scale === "p") return (row) => -Math.log10(Math.max(row[other], 1e-308));
  return scale === "ln" ? (row) => Math.exp(row[other]) : (row) => row[other];
}

const isLog = (axis) => axis.scale === "log" || axis.scale === "ln";
const fitsAxis = (axis) => (value) => Number.isFinite(value) && (value > 0 || !isLog(axis));

function domainOf(axis, values) {
  const [low = 1, high = 1] = d3.extent(values.filter(fitsAxis(axis)));
  const [from, to] = isLog(axis) ? [Math.log(low), Math.log(high)] : [low, high];
  const margin = 0.05 * (to - from) || 0.5;
  return [from - margin, to + margin].map((end) => (isLog(axis) ? Math.exp(end) : end));
}

// Returns Plot's options for a scale, with as many ticks as have room.
function scaleOf(axis, domain, pixels) {
  const scale = (isLog(axis) ? d3.scaleLog() : d3.scaleLinear()).domain(domain).range([0, pixels]);
  const labels = new Map(axis.ticks);
  const tickFormat = (value) => labels.get(value) ?? d3.format(Math.abs(value) < 1e-4 && value ? "~g" : ",~g")(value);
  let ticks = labels.size ? [...labels.keys()] : scale.ticks(Math.max(pixels / 70, 2));
  if (!labels.size && isLog(axis)) {
    const leading = domain[1] > 1000 * domain[0] ? [1] : [1, 2, 5];
    const decades = d3.range(Math.floor(Math.log10(domain[0])), Math.log10(domain[1]));
    ticks = d3.cross(decades, leading, (decade, digit) => Number(`${digit}e${decade}`)).filter((tick) => tick >= domain[0] && tick <= domain[1]);
    if (ticks.length < 2) ticks = d3.ticks(...domain, 4);
  }
  let edge = -Infinity;
  ticks = ticks.filter((tick) => {
    const half = widthOf(tickFormat(tick)) / 2 + 3;
    if (scale(tick) - half < edge) return false;
    edge = scale(tick) + half;
    return true;
  });
  return { type: isLog(axis) ? "log" : "linear", domain, ticks, tickFormat, label: null };
}

// Returns each row's colour, and the legend. Labels without a palette are numbers, and are coloured by their rank.
function colouring(colors, rows) {
  if (!colors) return { colorOf: () => INK, legend: [] };
  const counts = d3.rollup(rows, (own) => own.length, (row) => row[colors.column]);
  const ranked = [...counts.keys()].sort((a, b) => a - b);
  const byRank = ranked.map((label, rank) => [label, d3.interpolateViridis((0.9 * rank) / (ranked.length - 1 || 1))]);
  const palette = new Map(colors.palette ?? byRank);
  let legend = [...palette].filter(([label]) => counts.has(label));
  if (!colors.palette) legend = legend.filter((_, at) => at % Math.ceil(legend.length / 8) === 0 || at === legend.length - 1);
  const words = (label) => (label === "none" ? "no call" : typeof label === "number" ? d3.format(",.4~g")(label) : label) + (colors.counted ? ` (${shown(counts.get(label))})` : "");
  return {
    colorOf: (row) => palette.get(row[colors.column]) ?? FAINT,
    legend: legend.length > MAX_LEGEND ? [] : legend.map(([label, color]) => ({ text: words(label), color })),
  };
}

// Lays out a title and a legend above a chart. A legend's entry without a colour is a heading.
function heading(title, legend, width) {
  const lines = title ? wrapped(title, 0.9 * width, 3) : [];
  let [x, y] = [0, 9 + lines.length * (LINE + 2)];
  const entries = legend.map((entry) => {
    const text = wrapped(entry.text, width - 20, 1)[0];
    const length = widthOf(text) + (entry.color ? 26 : 8);
    if (x && x + length - 12 > width) [x, y] = [0, y + LINE + 2];
    x += length;
    return { ...entry, text, x: x - length, y };
  });
  function draw(svg) {
    const group = d3.select(svg).append("g").attr("text-anchor", "start");
    lines.forEach((line, at) => group.append("text").attr("y", 13 + at * (LINE + 2)).attr("font-weight", "bold").text(line));
    for (const { text, color, x, y } of entries) {
      if (color) group.append("circle").attr("cx", x + 5).attr("cy", y).attr("r", 4.5).attr("fill", color);
      group.append("text").attr("x", x + (color ? 13 : 0)).attr("y", y + 4).text(text);
    }
  }
  return { height: y + (entries.length ? LINE + 2 : 0), draw };
}

// Draws with Plot. The axis titles are wrapped, and the style is in attributes, which drawing programs keep.
function plotted(options, top, xTitle = [], yTitle = []) {
  const { width, height, marginLeft, marginRight, marginTop, marginBottom } = options;
  // By itself, Plot would leave some ticks of a log scale without a label.
  const xAxis = options.x.ticks ? [Plot.axisX(options.x.ticks, { text: options.x.tickFormat })] : [];
  const svg = Plot.plot({ ...options, marks: [...xAxis, ...options.marks] });
  svg.querySelector("style").remove();
  svg.removeAttribute("class");
  const root = d3.select(svg).attr("font-family", FONT).attr("font-size", FONT_SIZE).attr("fill", INK).attr("color", INK);
  xTitle.forEach((line, at) => {
    const centre = Math.min((width + marginLeft - marginRight) / 2, width - widthOf(line) / 2 - 2);
    root.append("text").attr("x", centre).attr("y", height - 5 - (xTitle.length - 1 - at) * LINE).text(line);
  });
  yTitle.forEach((line, at) => {
    const place = `translate(${11 + at * LINE},${(height + marginTop - marginBottom) / 2}) rotate(-90)`;
    root.append("text").attr("transform", place).text(line);
  });
  top.draw(svg);
  return svg;
}
