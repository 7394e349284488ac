// The source pane: the line that runs next, the call sites that wait, and the disassembly.

import { byId, classes, fill, html, hue, reveal } from "./dom.js";
import { stackAt } from "./timeline.js";

/** @import { Timeline, Place, SourceFile, View } from "./timeline.js" */

/** Of a longer file or function, only so many rows on either side of the current one are drawn. */
const AROUND = 150;
const KEYWORDS =
  "auto bool break case catch char class const constexpr continue default delete do double else enum extern float fn " +
  "for goto if impl inline int let long loop match mut namespace new private pub public return short signed sizeof " +
  "static struct switch template throw try typedef typename union unsigned use using virtual void volatile while";
const TOKEN = new RegExp(
  [
    String.raw`(?<comment>//.*|/\*[^]*?\*/)`,
    String.raw`(?<string>"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])')`,
    String.raw`(?<keyword>^[ \t]*#[ \t]*\w+|\b(?:${KEYWORDS.replaceAll(" ", "|")})\b)`,
    String.raw`(?<number>\b\d[\w.]*)|\w+|[^\w"'/#\n]+|[^]`,
  ].join("|"),
  "gm",
);

/** For each line: its tokens' classes and texts. @param {string[]} lines */
function tokenise(lines) {
  /** @type {[string, string][][]} */
  const tokens = [[]];
  for (const match of lines.join("\n").matchAll(TOKEN)) {
    const kind = Object.keys(match.groups ?? {}).find((name) => match.groups?.[name]) ?? "";
    for (const [index, text] of match[0].split("\n").entries()) {
      if (index > 0) tokens.push([]);
      tokens[tokens.length - 1].push([kind, text]);
    }
  }
  return tokens;
}

/** The first and the past-the-last of the rows to draw; they move in leaps, so that rows are seldom made again.
 * @param {number} row @param {number} count */
function stretch(row, count) {
  const start = Math.max(0, (Math.floor(row / AROUND) - 1) * AROUND);
  return [start, Math.min(count, start + 3 * AROUND)];
}

/** Fills `pane` unless it already shows `key`. @param {HTMLElement} pane @param {string} key @param {() => HTMLElement[]} rows */
function showRows(pane, key, rows) {
  if (pane.dataset.shows !== key) fill(pane, rows());
  pane.dataset.shows = key;
  for (const row of pane.querySelectorAll(".lit")) {
    row.className = "row";
    row.querySelector(".tag")?.remove();
  }
}

/** @param {HTMLElement} pane @param {number} number @param {string} className @param {string} [tag] */
function light(pane, number, className, tag) {
  const row = pane.querySelector(`[data-row="${number}"]`);
  if (!row || row.classList.contains("lit")) return row;
  row.className = `row lit ${className}`;
  if (tag) row.append(html("span", "tag", tag));
  return row;
}

/** @param {number} number @param {HTMLElement[]} cells */
function numberedRow(number, ...cells) {
  const row = html("div", "row", ...cells);
  row.dataset.row = String(number);
  return row;
}

/** @param {SourceFile} file @param {number} start @param {number} end */
function sourceRows(file, start, end) {
  if (file.missing) return [html("p", "empty", `${file.name}: ${file.missing}.`)];
  const lead = Math.min(start, AROUND);
  return tokenise(file.lines.slice(start - lead, end))
    .slice(lead)
    .map((tokens, index) => {
      const code = html("code", "", ...tokens.map(([kind, text]) => (kind ? html("span", kind, text) : text)));
      return numberedRow(start + index + 1, html("span", "gutter", String(start + index + 1)), code);
    });
}

/** @param {View} view @param {Place | undefined} place @param {string} className */
function drawLines({ timeline, at }, place, className) {
  const pane = byId("source");
  if (!place?.line) {
    byId("source-note").textContent = "";
    if (!pane.dataset.shows) fill(pane, [html("p", "empty", "No source line belongs to this step.")]);
    if (pane.dataset.shows) showRows(pane, pane.dataset.shows, () => []);
    return;
  }
  const [id, number] = place.line;
  const file = timeline.files[id];
  const [start, end] = stretch(number, file.lines.length);
  byId("source-note").textContent = `${file.name}:${number}`;
  pane.dataset.file = String(id);
  showRows(pane, `${id} ${start}`, () => sourceRows(file, start, end));

  const links = stackAt(timeline, at);
  const isFolded = links.some((link) => timeline.frames[link.frame].kind === "folded");
  const waiting = links.filter((link) => link.place !== undefined);
  /** @param {number | undefined} of */
  const lineOf = (of) =>
    of !== undefined && timeline.places[of].line?.[0] === id ? timeline.places[of].line?.[1] : undefined;
  /** @param {number} line */
  const tag = (line) => {
    const here = waiting.filter((link) => lineOf(link.place) === line);
    return here.length > 1
      ? `${isFolded ? "many" : here.length} waiting`
      : here[0] && `${timeline.frames[here[0].frame].label} waits`;
  };
  const current = light(pane, number, className, tag(number));
  for (const link of waiting.toReversed()) {
    const line = lineOf(link.place);
    if (line) light(pane, line, `waiting ${hue(link.depth)}`, tag(line));
  }
  reveal(pane, current);
}

/** @param {Timeline} timeline @param {Place | undefined} place @param {string} className */
function drawAssembly(timeline, place, className) {
  const pane = byId("assembly");
  if (!place?.instruction) return showRows(pane, "", () => [html("p", "empty", "No traced code is running.")]);
  const [id, current] = place.instruction;
  const { instructions, function: name } = timeline.listings[id];
  const [start, end] = stretch(current, instructions.length);
  byId("assembly-note").textContent = name;
  showRows(pane, `${id} ${start}`, () =>
    instructions.slice(start, end).map(({ offset, text, phase }, index) => {
      const isNews = instructions[start + index - 1]?.phase !== phase;
      const gutter = html("span", "gutter", `${offset < 0 ? "" : "+"}${offset}`);
      return numberedRow(
        start + index,
        gutter,
        html("code", "", text),
        html("span", isNews ? "phase" : "phase same", phase),
      );
    }),
  );
  reveal(pane, light(pane, current, className));
}

/** Draws the step's own place, or else the one that a return address leads to. @param {View} view @param {number} [preview] */
export function drawSource(view, preview) {
  const step = view.timeline.steps[view.at];
  const id = preview ?? step.place;
  const place = id === undefined ? undefined : view.timeline.places[id];
  const className = classes({
    preview: preview !== undefined,
    current: preview === undefined,
    [hue(step.depth)]: true,
  });
  drawLines(view, place, className);
  if (view.assembly) drawAssembly(view.timeline, place, className);
}
