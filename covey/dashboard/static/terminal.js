// What a terminal would show of some output, as lines of styled text.
// xterm.js only emulates: the page draws plain elements, so selecting and finding work as usual.

const COLUMNS = 500, ROWS = 50, SCROLLBACK = 2000;
// These sequences repeat their work as often as they ask, and a huge count would hang the page.
const REPEATING = "bILMSTZ";

export async function emulate(text) {
  const { Terminal } = await import("./xterm-headless-6.0.0.js");
  const terminal = new Terminal({ cols: COLUMNS, rows: ROWS, scrollback: SCROLLBACK, convertEol: true, allowProposedApi: true, logLevel: "off" });
  for (const final of REPEATING) terminal.parser.registerCsiHandler({ final }, ([count]) => count > COLUMNS);
  await new Promise((done) => terminal.write(text, done));
  const buffer = terminal.buffer.active, lines = [];
  for (let y = 0; y < buffer.length; y++) {
    const line = buffer.getLine(y);
    if (!line.isWrapped || !lines.length) lines.push([]);
    addRuns(lines.at(-1), line, buffer.getNullCell());
  }
  const overflowed = buffer.length >= ROWS + SCROLLBACK;
  terminal.dispose();
  return { lines: lines.slice(0, lines.findLastIndex((runs) => runs.length) + 1), overflowed };
}

// A run is text of one style.
function addRuns(runs, line, cell) {
  let skipped = 0;
  for (let x = 0; x < line.length; x++) {
    const text = line.getCell(x, cell).getChars();
    if (!text) {
      skipped += cell.getWidth();
      continue;
    }
    if (skipped) add(runs, " ".repeat(skipped), { kinds: "" });
    add(runs, text, styleOf(cell));
    skipped = 0;
  }
}

function add(runs, text, style) {
  const last = runs.at(-1);
  if (last && ["kinds", "ink", "paper"].every((key) => last[key] === style[key])) last.text += text;
  else runs.push({ text, ...style });
}

function styleOf(cell) {
  if (cell.isAttributeDefault()) return { kinds: "" };
  const kinds = { bold: cell.isBold(), dim: cell.isDim(), italic: cell.isItalic(), underline: cell.isUnderline(), inverse: cell.isInverse() };
  return {
    kinds: Object.keys(kinds).map((kind) => (kinds[kind] ? `.${kind}` : "")).join(""),
    ink: cell.isFgDefault() ? undefined : colour(cell.getFgColor(), cell.isFgRGB()),
    paper: cell.isBgDefault() ? undefined : colour(cell.getBgColor(), cell.isBgRGB()),
  };
}

// After its 16 named colours, the palette has a cube of 216 and then 24 greys.
function colour(code, isRgb) {
  if (isRgb) return `#${code.toString(16).padStart(6, "0")}`;
  if (code < 16) return `var(--ansi${code})`;
  const level = (step) => Math.floor((code - 16) / step) % 6;
  const channels = [36, 6, 1].map((step) => (code >= 232 ? 8 + 10 * (code - 232) : level(step) && 55 + 40 * level(step)));
  return `rgb(${channels.join(" ")})`;
}
