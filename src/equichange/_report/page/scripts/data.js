// Reads what packing.py wrote. Each piece is unpacked when it is first needed, so the page opens at once.

const NOT_A_NUMBER = 2 ** 24 - 1;
const INFINITE = NOT_A_NUMBER - 1;
const LOWEST_DECADE = -330;
const NO_VALUE = 255;
// The states of a gene in a study, as `calls` numbers them.
const STATES = ["untested", "none", "up", "down", "changed"];

let contents; // what page_contents.py lists: the genes, tables, calls, figures and gene views

// Remembers a function's answer for each object.
function once(compute) {
  const answers = new Map();
  return (key) => {
    if (!answers.has(key)) answers.set(key, compute(key));
    return answers.get(key);
  };
}

function unpacked(blob) {
  const text = atob(document.getElementById(`blob-${blob}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

const bytesOf = async (blob) => new Uint8Array(await unpacked(blob).arrayBuffer());
const keptBytesOf = once(bytesOf);

function readNumbers(planes, length, { digits, differences }) {
  const values = new Float64Array(length);
  const first = 10 ** (digits - 1);
  const decades = Array.from({ length: 640 }, (_, at) => Number(`1e${at + LOWEST_DECADE}`));
  for (let row = 0, code = 0; row < length; row++) {
    const stored = planes[row] | (planes[length + row] << 8) | (planes[2 * length + row] << 16);
    code = differences ? (code + stored) & NOT_A_NUMBER : stored;
    let size = code;
    if (code >= INFINITE) size = code === INFINITE ? Infinity : NaN;
    else if (digits && code) size = ((code % (9 * first)) / first + 1) * decades[Math.floor(code / (9 * first))];
    values[row] = planes[3 * length + row] ? -size : size;
  }
  return values;
}

// Returns a table's columns by name. Genes are their numbers in `contents.genes`.
const columnsOf = once(async (table) => {
  const { length } = table;
  const columns = new Map();
  for (const column of table.columns.filter((column) => column.blob)) {
    const numbers = readNumbers(await bytesOf(column.blob), length, column);
    const labels = column.labels && (await unpacked(column.labels).json());
    columns.set(column.name, labels ? Array.from(numbers, (code) => labels[code]) : numbers);
  }
  for (const { name, side, borrowed } of table.columns) {
    if (side) {
      // An interval is stored as its reach in standard errors, which hardly varies.
      const [centre, se, reach] = ["log_fc", "se", name].map((name) => columns.get(name));
      columns.set(name, reach.map((own, row) => centre[row] + side * own * se[row]));
    }
    if (borrowed) {
      const source = contents.tables[borrowed.table];
      const [lent, byGene] = [await columnsOf(source), new Float64Array(contents.genes.ids.length).fill(NaN)];
      const [genes, values] = [lent.get("gene"), lent.get("log_fc")];
      for (const row of await rowsWhere(source, borrowed.where)) byGene[genes[row]] = values[row];
      columns.set(name, columns.get("gene").map((gene) => byGene[gene]));
    }
  }
  return columns;
});

// Returns the positions of the rows that have the given values.
async function rowsWhere(table, where = {}) {
  const columns = await columnsOf(table);
  const tests = Object.entries(where).filter(([name]) => columns.has(name));
  const [arrays, wanted] = [tests.map(([name]) => columns.get(name)), tests.map(([, value]) => value)];
  const rows = [];
  for (let row = 0; row < table.length; row++) {
    let passed = 0;
    while (passed < arrays.length && arrays[passed][row] === wanted[passed]) passed++;
    if (passed === arrays.length) rows.push(row);
  }
  return rows;
}

async function recordsAt(table, rows) {
  const columns = [...(await columnsOf(table))];
  return rows.map((row) => {
    const record = {};
    for (const [name, values] of columns) record[name] = values[row];
    return record;
  });
}

const recordsWhere = async (table, where) => recordsAt(table, await rowsWhere(table, where));

// Returns a function that says how a study, by its number in `calls.studies`, calls a gene.
async function statesOf(calls) {
  const states = await keptBytesOf(calls.blob);
  return (study, gene) => STATES[states[study * contents.genes.ids.length + gene]];
}

// Returns a gene's value in each sample of a figure, or nothing if the page had no room for them.
async function sampleValues({ ranges, width, blob }, gene) {
  const [row] = await rowsWhere(ranges, { gene });
  if (row === undefined) return undefined;
  const [{ low, step }] = await recordsAt(ranges, [row]);
  const levels = (await keptBytesOf(blob)).subarray(row * width, (row + 1) * width);
  return Array.from(levels, (level) => (level === NO_VALUE ? NaN : low + level * step));
}
