// Saves tables and figures as files. The larger libraries are unpacked only then.

const PDF_MARGIN = 4; // points

const loadLibrary = once(async (name) => {
  document.head.append(element("script", { textContent: await unpacked(contents.libraries[name]).text() }));
});

function download(name, parts, type) {
  element("a", { href: URL.createObjectURL(new Blob(parts, { type })), download: name }).click();
}

function savedValue(value) {
  if (typeof value !== "number") return value;
  if (Number.isNaN(value)) return null;
  if (!Number.isFinite(value)) return value > 0 ? "Inf" : "-Inf";
  return Number.isInteger(value) ? value : Number(value.toPrecision(4));
}

async function saveExcel(name, rows) {
  await loadLibrary("excel");
  const cell = (value) => (typeof value === "string" ? { value: value.slice(0, 32767), type: String, format: "@" } : value);
  await writeXlsxFile(rows.map((row) => row.map(savedValue).map(cell)), { stickyRowsCount: 1 }).toFile(`${name}.xlsx`);
}

function saveCsv(name, rows) {
  // A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
  const quoted = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const field = (value) => (typeof value === "string" ? quoted(value) : (savedValue(value) ?? ""));
  download(`${name}.csv`, ["\ufeff", rows.map((row) => row.map(field).join(",") + "\r\n").join("")], "text/csv");
}

function saveSvg(name, svg) {
  download(`${name}.svg`, [new XMLSerializer().serializeToString(svg)], "image/svg+xml");
}

async function savePdf(name, svg) {
  await loadLibrary("pdf");
  await loadLibrary("svg_to_pdf");
  const copy = svg.cloneNode(true);
  const originals = svg.querySelectorAll("text");
  copy.setAttribute("font-family", "helvetica");
  copy.querySelectorAll("text").forEach((text, at) => {
    // A PDF's own fonts have only Western letters, so other text goes in as a sharp picture.
    text.textContent = text.textContent.replaceAll("−", "–");
    if (/[^\x20-\x7e\xa0-\xff–…“”]/.test(text.textContent)) text.replaceWith(pictureOf(originals[at]));
  });
  const [width, height] = ["width", "height"].map((side) => 0.75 * svg.getAttribute(side));
  const pdf = new jspdf.jsPDF({ unit: "pt", format: [width + 2 * PDF_MARGIN, height + 2 * PDF_MARGIN], orientation: width > height ? "l" : "p", compress: true });
  await pdf.svg(copy, { x: PDF_MARGIN, y: PDF_MARGIN, width, height });
  download(`${name}.pdf`, [pdf.output("arraybuffer")], "application/pdf");
}

function pictureOf(text) {
  const SHARPNESS = 8;
  const { x, y, width, height } = text.getBBox();
  const { fontWeight, fontSize, fill } = getComputedStyle(text);
  const canvas = element("canvas", { width: SHARPNESS * width, height: SHARPNESS * height });
  const pen = Object.assign(canvas.getContext("2d"), { font: `${fontWeight} ${fontSize} ${FONT}`, fillStyle: fill });
  pen.scale(SHARPNESS, SHARPNESS);
  pen.fillText(text.textContent, 0, text.getStartPositionOfChar(0).y - y);
  const picture = d3.create("svg:image").attr("href", canvas.toDataURL()).attr("transform", text.getAttribute("transform"));
  return picture.attr("x", x).attr("y", y).attr("width", width).attr("height", height).node();
}
