// A line per label: an estimate with its interval, a bar, or the points of several samples with their mean.

function drawRows(chart, { rows }, width, title) {
  if (!rows.length) return undefined;
  const [x, low, high] = [chart.x.column, chart.low, chart.high].map((column) => placer(chart.x, column));
  const fits = fitsAxis(chart.x);
  const drawn = rows.filter((row) => fits(x(row)));
  const { colorOf, legend } = colouring(chart.colors, drawn);
  const top = heading(title, legend, width);
  const areSamples = Boolean(chart.name);

  const estimate = (row) => shown(x(row)) + (Number.isNaN(low(row) + high(row)) ? "" : ` (${shown(low(row))} to ${shown(high(row))})`);
  const noteOf = (own) => {
    if (chart.note && own[0][chart.note]) return shown(own[0][chart.note]);
    return areSamples ? (own.some((row) => fits(x(row))) ? "" : "no values") : estimate(own[0]);
  };
  const lines = d3.groups(rows, (row) => row[chart.label]).map(([label, own]) => ({ label, own, note: noteOf(own) }));
  const words = (line) => worded(chart.label, line.label);
  // Where the notes have no room on the right, they go below the labels.
  const [labelWidth, noteWidth] = [widest(lines.map(words)), widest(lines.map((line) => line.note))];
  const notesBeside = noteWidth + Math.min(labelWidth, 0.42 * width) < 0.62 * width;
  const room = Math.min(Math.max(labelWidth, notesBeside ? 0 : noteWidth), (width < 500 ? 0.52 : 0.42) * width);
  let bottom = top.height;
  for (const [at, line] of lines.entries()) {
    line.text = wrapped(words(line), room + 1);
    line.below = notesBeside || !line.note ? [] : wrapped(line.note, room + 1);
    const height = Math.max((line.text.length + line.below.length) * LINE + 7, areSamples ? 26 : 0);
    line.startsBlock = chart.block && at && line.own[0][chart.block] !== lines[at - 1].own[0][chart.block];
    Object.assign(line, { top: bottom, y: bottom + height / 2 });
    bottom += height;
  }
  const heights = new Map(lines.map((line) => [line.label, line.y]));
  // Steps of the golden ratio spread the points evenly, the same way each time.
  const spread = new Map(drawn.map((row, at) => [row, areSamples ? 14 * (((at * 0.618) % 1) - 0.5) : 0]));
  const y = (row) => heights.get(row[chart.label]) + spread.get(row);

  const reference = chart.reference === null ? [] : [chart.reference];
  const domain = domainOf(chart.x, [...drawn.flatMap((row) => [x(row), low(row), high(row)]), ...reference]);
  const clamped = (end) => (row) => Math.min(Math.max(end(row), domain[0]), domain[1]);
  const [marginLeft, marginRight] = [room + 10, notesBeside ? noteWidth + 14 : 14];
  const means = lines.map((line) => ({ y: line.y, x: d3.mean(line.own, x) })).filter((mean) => fits(mean.x));
  const pairs = chart.link ? d3.groups(drawn, (row) => row[chart.link]).filter(([link, own]) => link && own.length === 2) : [];
  const marks = [
    Plot.ruleX(reference, { stroke: FAINT, strokeWidth: 0.8 }),
    Plot.ruleY(lines.filter((line) => line.startsBlock), { y: "top", stroke: PALE }),
    Plot.line(pairs.flatMap(([, own]) => own), { x, y, z: chart.link, stroke: FAINT, strokeWidth: 0.5 }),
    Plot.ruleY(drawn, { y, x1: clamped(low), x2: clamped(high), stroke: colorOf, strokeWidth: chart.bars ? 14 : 2 }),
    !chart.bars && Plot.dot(drawn, { x, y, r: areSamples ? 3 : 4, fill: colorOf, fillOpacity: areSamples ? 0.8 : 1 }),
    areSamples && Plot.ruleX(means, { x: "x", y1: (mean) => mean.y - 10, y2: (mean) => mean.y + 10, strokeWidth: 2 }),
    Plot.frame({ anchor: "bottom" }),
  ];
  const xTitle = wrapped(chart.x.label, width - 10, 3);
  const marginBottom = 28 + xTitle.length * LINE;
  const size = { width, height: bottom + marginBottom, marginLeft, marginRight, marginTop: top.height, marginBottom };
  const scales = { x: scaleOf(chart.x, domain, width - marginLeft - marginRight), y: { type: "identity", axis: null } };
  const svg = plotted({ ...size, ...scales, color: { type: "identity" }, marks: marks.filter(Boolean) }, top, xTitle);

  const texts = d3.select(svg).append("g").attr("text-anchor", "end");
  for (const line of lines) {
    [...line.text, ...line.below].forEach((text, at, all) => {
      const placed = texts.append("text").attr("x", room + 2).attr("y", line.y + 4 + (at - (all.length - 1) / 2) * LINE);
      placed.attr("fill", at < line.text.length ? INK : "#666666").text(text);
    });
    if (notesBeside) texts.append("text").attr("x", width - 2).attr("y", line.y + 4).attr("fill", "#666666").text(line.note);
  }
  const toX = svg.scale("x").apply;
  const middle = (row) => (chart.bars ? (low(row) + high(row)) / 2 : x(row));
  return { svg, points: drawn.map((row) => ({ x: toX(middle(row)), y: y(row), row })), facts: [chart.x] };
}
