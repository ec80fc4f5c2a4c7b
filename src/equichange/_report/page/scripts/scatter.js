// Points and lines on two axes. Like the other kinds, it returns the SVG, and the points that can be named.

const MAX_LABELS = 40;

function drawScatter(chart, { rows, lines = [], rules = [] }, width, title) {
  const [x, y] = [placer(chart.x), placer(chart.y)];
  const isDrawn = (row) => fitsAxis(chart.x)(x(row)) && fitsAxis(chart.y)(y(row));
  [rows, lines] = [rows.filter(isDrawn), lines.filter(isDrawn)];
  const all = [...rows, ...lines];
  if (!all.length) return undefined;
  const [low, high] = [placer(chart.y, "low"), placer(chart.y, "high")];
  let xDomain = domainOf(chart.x, all.map(x));
  let yDomain = domainOf(chart.y, [...all.map(y), ...lines.map(low), ...lines.map(high), ...(chart.from_zero ? [0] : [])]);
  if (chart.square) {
    const reach = d3.max([...xDomain, ...yDomain], Math.abs);
    xDomain = yDomain = [-reach, reach];
  }

  const { colorOf, legend } = colouring(chart.colors, all);
  const entries = chart.colors?.title && legend.length ? [{ text: chart.colors.title }, ...legend] : legend;
  const top = heading(title, chart.series && legend.length === 1 ? [] : entries, width);
  const side = Math.min(width - 70, chart.square ? 440 : 320);
  const [xTitle, yTitle] = [wrapped(chart.x.label, width - 70, 3), wrapped(chart.y.label, side, 3)];
  const yScale = scaleOf(chart.y, yDomain, side);
  const marginLeft = yTitle.length * LINE + widest(yScale.ticks.map(yScale.tickFormat)) + 16;
  const marginBottom = 28 + xTitle.length * LINE;
  const inner = width - marginLeft - 14;
  const innerHeight = chart.square ? inner : side;
  const xScale = scaleOf(chart.x, xDomain, inner);
  const toX = (isLog(chart.x) ? d3.scaleLog : d3.scaleLinear)(xDomain, [marginLeft, marginLeft + inner]);
  const toY = d3.scaleLinear(yDomain, [top.height + innerHeight, top.height]);
  const pointsOf = (own) => own.map((row) => ({ x: toX(x(row)), y: toY(y(row)), row }));
  const points = pointsOf(rows);

  const isQuiet = (row) => chart.colors && row[chart.colors.column] === "none";
  const radius = rows.length > 500 ? 1.9 : 3.5;
  const visible = d3.sort(unhidden(points, colorOf), (row) => !isQuiet(row));
  const isPicked = (row) => chosen.genes.has(row.gene) || (chart.ringed && row[chart.ringed] === "yes");
  const picked = points.filter(({ row }) => isPicked(row));
  const leading = chosen.genes.size ? [] : points.filter(({ row }) => !isQuiet(row)).slice(0, chart.n_labelled);
  const frame = { left: marginLeft, right: width, top: top.height, bottom: top.height + innerHeight };
  const labels = placedLabels([...picked, ...leading].slice(0, MAX_LABELS), chart.name, frame);
  const series = (row) => row[chart.series];
  const line = { x, y, z: series, stroke: colorOf, strokeWidth: 1.8 };
  const marks = [
    ...chart.guides.flatMap((guide) => guideMarks(guide, xDomain, yDomain)),
    Plot.ruleX(rules.filter(({ at }) => at > xDomain[0] && at < xDomain[1]), { x: "at", stroke: colorOf, strokeDasharray: "4,3" }),
    Plot.areaY(lines.filter((row) => Number.isFinite(row.low)), { x, y1: low, y2: high, z: series, fill: colorOf, fillOpacity: 0.18 }),
    Plot.line(lines, { ...line, curve: chart.steps ? "step-after" : "linear" }),
    chart.trend === "means" && Plot.line(rows, Plot.groupX({ y: "mean" }, { ...line, sort: x })),
    chart.trend === "straight" && Plot.linearRegressionY(rows, { ...line, ci: 0 }),
    Plot.dot(visible, { x, y, r: radius, fill: colorOf, fillOpacity: 0.85 }),
    Plot.dot(picked.map(({ row }) => row), { x, y, r: radius + 3, stroke: INK }),
    Plot.frame({ anchor: "left" }),
    Plot.frame({ anchor: "bottom" }),
  ];
  const height = top.height + innerHeight + marginBottom;
  const size = { width, height, marginLeft, marginRight: 14, marginTop: top.height, marginBottom };
  const svg = plotted({ ...size, x: xScale, y: yScale, color: { type: "identity" }, marks: marks.filter(Boolean) }, top, xTitle, yTitle);
  drawLabels(svg, labels);
  const named = rows.length ? points : pointsOf(lines);
  return { svg, points: named, facts: [chart.x, chart.y].filter((axis) => !axis.ticks.length) };
}

// Leaves out the points that another of their colour covers, so that a figure stays light. They can still be named.
function unhidden(points, colorOf) {
  if (points.length < 2000) return points.map(({ row }) => row);
  const places = d3.rollup(points, ([first]) => first.row, ({ x, y, row }) => `${Math.round(x / 1.5)} ${Math.round(y / 1.5)} ${colorOf(row)}`);
  return [...places.values()];
}

// A straight line as far as it lies within the axes, with a band around it if it has a margin.
function guideMarks({ slope, intercept, margin, color }, xDomain, yDomain) {
  const style = { stroke: FAINT, strokeWidth: 0.8, strokeDasharray: "4,3" };
  const within = (offset) => {
    const ends = slope ? d3.sort(yDomain.map((y) => (y - offset) / slope)) : [-Infinity, Infinity];
    return [Math.max(ends[0], xDomain[0]), Math.min(ends[1], xDomain[1])];
  };
  const [from, to] = within(intercept);
  if (from > to || (!slope && (intercept < yDomain[0] || intercept > yDomain[1]))) return [];
  const at = (offset) => (x) => Math.min(Math.max(slope * x + offset, yDomain[0]), yDomain[1]);
  const corners = d3.sort([...within(intercept - margin), ...within(intercept + margin)]);
  const band = { x: (x) => x, y1: at(intercept - margin), y2: at(intercept + margin), fill: color, fillOpacity: 0.1 };
  return [margin && Plot.areaY(corners, band), Plot.line([from, to], { x: (x) => x, y: at(intercept), ...style })];
}

// Gives each point's name the nearest free place, and leaves out those that find none.
function placedLabels(points, column, frame) {
  const placed = [];
  const overlap = (a, b) => a.left < b.right && b.left < a.right && Math.abs(a.y - b.y) < LINE - 1;
  for (const point of points) {
    const text = wrapped(worded(column, point.row[column]), 130, 1)[0];
    const length = widthOf(text);
    const places = [0, -13, 13, -26, 26].flatMap((rise) =>
      [point.x + 8, point.x - 8 - length].map((left) => ({ text, point, left, right: left + length + 3, y: point.y + rise })),
    );
    const isInside = ({ left, right, y }) => left > frame.left && right < frame.right && y > frame.top + 5 && y < frame.bottom - 6;
    const free = places.find((place) => isInside(place) && !placed.some((other) => overlap(place, other)));
    if (free) placed.push(free);
  }
  return placed;
}

function drawLabels(svg, labels) {
  const group = d3.select(svg).append("g").attr("text-anchor", "start").attr("font-size", FONT_SIZE - 1);
  for (const { text, point, left, right, y } of labels) {
    const end = left > point.x ? left - 1 : right - 6;
    group.append("path").attr("d", `M${point.x},${point.y}L${end},${y}`).attr("stroke", INK).attr("stroke-width", 0.5);
    group.append("rect").attr("x", left - 1).attr("y", y - 6).attr("width", 0.92 * widthOf(text) + 2).attr("height", 12)
      .attr("fill", "white").attr("fill-opacity", 0.7);
    group.append("text").attr("x", left).attr("y", y + 4).text(text);
  }
}
