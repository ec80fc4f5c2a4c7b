// Coloured cells. Rows and columns come in the order in which the table first has them.

const SMALLEST_CELL = 13;

function drawMatrix(chart, { rows }, available, title) {
  if (!rows.length) return undefined;
  const [down, across] = [chart.row, chart.column].map((axis) => distinct(rows.map((row) => row[axis.column])));
  const wordsOf = (axis, labels) => labels.map((label) => worded(axis.column, label));
  const room = Math.min(widest(wordsOf(chart.row, down)), 0.45 * available);
  const rowNames = wordsOf(chart.row, down).map((name) => wrapped(name, room + 1));
  const yTitle = chart.row.label ? wrapped(chart.row.label, 0.7 * available, 2) : [];
  const marginLeft = room + 8 + yTitle.length * (LINE + 2);
  // Named columns keep room for their names, and the figure scrolls. A map shrinks, and names only some.
  const fitting = Math.min((Math.min(available, chart.is_map ? 560 : Infinity) - marginLeft - 2) / across.length, 46);
  const cell = chart.is_map ? fitting : Math.max(fitting, SMALLEST_CELL);
  const width = Math.max(marginLeft + cell * across.length + 2, Math.min(available, 300), widthOf(chart.value.label) + 2);
  const areUpright = widest(wordsOf(chart.column, across)) < cell - 3;
  const columnNames = wordsOf(chart.column, across).map((name) => wrapped(name, 150, cell > 2 * LINE ? 2 : 1));
  const namesHeight = (areUpright ? LINE : widest(columnNames.flat())) + 6;

  const top = heading(title, [], width);
  const start = top.height + 44 + (chart.is_map ? 0 : namesHeight);
  const heights = rowNames.map((name) => (chart.is_map ? (cell * across.length) / down.length : Math.max(name.length * LINE + 3, Math.min(cell, 22))));
  const ends = d3.cumsum(heights);
  const [rowAt, columnAt] = [down, across].map((labels) => new Map(labels.map((label, at) => [label, at])));
  const points = rows.map((row) => {
    const at = rowAt.get(row[chart.row.column]);
    const x = marginLeft + (columnAt.get(row[chart.column.column]) + 0.5) * cell;
    return { x, y: start + ends[at] - heights[at] / 2, half: heights[at] / 2, row };
  });

  const value = ({ row }) => row[chart.value.column];
  const stops = d3.range(chart.ramp.length).map((at) => chart.limits[0] + (at * (chart.limits[1] - chart.limits[0])) / (chart.ramp.length - 1));
  const colorOf = d3.scaleLinear(stops, chart.ramp).clamp(true);
  const gap = chart.is_map ? -0.3 : 0.5;
  const box = { x1: (p) => p.x - cell / 2 + gap, x2: (p) => p.x + cell / 2 - gap, y1: (p) => p.y - p.half + gap, y2: (p) => p.y + p.half - gap };
  const marked = points.filter(({ row }) => chart.marked && row[chart.marked] === "yes");
  const marks = [
    Plot.rect(points, { ...box, fill: (point) => (Number.isNaN(value(point)) ? PALE : colorOf(value(point))) }),
    Plot.dot(marked, { x: "x", y: "y", r: chart.is_map ? 4 : 2.4, fill: INK, stroke: "white", strokeWidth: 0.7 }),
  ];
  const xTitle = chart.column.label ? wrapped(chart.column.label, width - 10, 2) : [];
  const marginBottom = (chart.is_map ? namesHeight : 0) + 6 + xTitle.length * LINE;
  const size = { width, height: start + ends.at(-1) + marginBottom, marginLeft, marginRight: 2, marginTop: start, marginBottom };
  const pixels = { type: "identity", axis: null };
  const svg = plotted({ ...size, x: pixels, y: pixels, color: { type: "identity" }, marks }, top, xTitle, yTitle);

  const names = d3.select(svg).append("g");
  const isNamed = (at, step) => !chart.is_map || at % Math.ceil((2.5 * LINE) / step) === 0;
  const write = (lines, place, anchor) =>
    lines.forEach((text, at) => {
      const y = 4 + (at - (lines.length - 1) / 2) * LINE;
      names.append("text").attr("transform", place).attr("y", y).attr("text-anchor", anchor).text(text);
    });
  rowNames.forEach((name, at) => {
    if (isNamed(at, heights[at])) write(name, `translate(${marginLeft - 5},${start + ends[at] - heights[at] / 2})`, "end");
  });
  columnNames.forEach((name, at) => {
    const [x, y] = [marginLeft + (at + 0.5) * cell, chart.is_map ? start + ends.at(-1) + 4 : start - 4];
    if (areUpright && !chart.is_map) write(name, `translate(${x},${y - 6})`, "middle");
    else if (isNamed(at, cell)) write(name, `translate(${x},${y}) rotate(-90)`, chart.is_map ? "end" : "start");
  });
  drawRamp(svg, chart, colorOf, top.height);
  return { svg, points, facts: [chart.value] };
}

function drawRamp(svg, { value, limits }, colorOf, y) {
  const group = d3.select(svg).append("g").attr("text-anchor", "start");
  const [from, to] = limits.map((limit) => d3.format(".2~r")(limit));
  const left = widthOf(from) + 5;
  group.append("text").attr("y", y + 8).text(value.label);
  group.append("text").attr("y", y + 26).text(from);
  group.append("text").attr("x", left + 126).attr("y", y + 26).text(to);
  d3.quantize(d3.interpolate(...limits), 30).forEach((level, at) => {
    group.append("rect").attr("x", left + 4 * at).attr("y", y + 16).attr("width", 4.5).attr("height", 11).attr("fill", colorOf(level));
  });
}
