// The source pane: the line that runs next, the call sites that wait, and the disassembly.

import { byId, classes, fill, html, hue, reveal } from "./dom.js";
import { actionAt, depths, listedAt, say, shapeAt, textAt, timeline, valueAt } from "./timeline.js";

/** @import { Place, SourceFile, View } from "./timeline.js" */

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

const ASSEMBLY_TOKEN =
  /(?<comment>[#;].*|\/\/.*|\/\*.*?\*\/)|(?<string>"(?:\\.|[^"\\\n])*")|(?<keyword>^[\w.]+:)|(?<number>\b\d\w*)|\w+|[\s\S]/gm;

/** For each line: its tokens' classes and texts. @param {string[]} lines @param {RegExp} token */
function tokenise(lines, token) {
  /** @type {[string, string][][]} */
  const tokens = [[]];
  for (const match of lines.join("\n").matchAll(token)) {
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
  for (const row of pane.querySelectorAll(".lit, .chosen")) {
    row.className = "row";
    row.querySelector(".tag")?.remove();
  }
}

/** @param {HTMLElement} pane @param {number} number @param {string} className */
function light(pane, number, className) {
  const row = pane.querySelector(`[data-row="${number}"]`);
  if (!row || row.classList.contains("lit")) return row;
  row.className = `row lit ${className}`;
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
  return tokenise(file.lines.slice(start - lead, end), /\.(s|n?asm)$/i.test(file.name) ? ASSEMBLY_TOKEN : TOKEN)
    .slice(lead)
    .map((tokens, index) => {
      const code = html("code", "", ...tokens.map(([kind, text]) => (kind ? html("span", kind, text) : text)));
      return numberedRow(start + index + 1, html("span", "gutter", String(start + index + 1)), code);
    });
}

/** Tags each call site that waits. @param {HTMLElement} pane @param {number} file @param {number} at */
function waitingLines(pane, file, at) {
  const cards = listedAt(timeline.stack, at).map((id) => timeline.cards[id]);
  const isFolded = cards.some((card) => shapeAt(card, at).kind === "folded");
  const waiting = cards.flatMap((card) => {
    const [itsFile, line] = timeline.places[valueAt(card.place, at)].line ?? [];
    return itsFile === file && line ? [{ line, label: textAt(card.label, at), depth: valueAt(card.depth, at) }] : [];
  });
  for (const { line, label, depth } of waiting.toReversed()) {
    const count = waiting.filter((other) => other.line === line).length;
    const several = isFolded ? say("many_waiting") : say("waiting", count);
    const row = light(pane, line, `waiting ${hue(depth)}`);
    if (row && !row.querySelector(".tag")) row.append(html("span", "tag", count > 1 ? several : say("waits", label)));
  }
}

/** @param {number} at @param {Place} place @param {string} className @param {number | undefined} chosen */
function drawLines(at, place, className, chosen) {
  const pane = byId("source");
  if (!place.line) {
    const why = say(timeline.files.length > 0 ? "no_source" : "no_source_at_all");
    byId("source-note").textContent = "";
    return showRows(pane, pane.dataset.shows ?? "", () => [html("p", "empty", why)]);
  }
  const [id, number] = place.line;
  const file = timeline.files[id];
  const [start, end] = stretch(chosen ?? number, file.lines.length);
  fill(byId("source-note"), [`${file.name}:${number}`]);
  pane.dataset.file = String(id);
  showRows(pane, `${id} ${start}`, () => sourceRows(file, start, end));
  const current = light(pane, number, className);
  waitingLines(pane, id, at);
  const choice = pane.querySelector(`[data-row="${chosen}"]`);
  choice?.classList.add("chosen");
  reveal(pane, choice ?? current);
}

/** @param {Place} place @param {string} className */
function drawAssembly(place, className) {
  const pane = byId("assembly");
  if (!place.instruction) return showRows(pane, "", () => [html("p", "empty", say("no_code"))]);
  const [id, current] = place.instruction;
  const { instructions, function: name } = timeline.listings[id];
  const [start, end] = stretch(current, instructions.length);
  fill(byId("assembly-note"), [name]);
  showRows(pane, `${id} ${start}`, () =>
    instructions.slice(start, end).map(({ offset, text, phase }, index) => {
      const isNews = instructions[start + index - 1]?.phase !== phase;
      const words = html("span", isNews ? "phase" : "phase same", phase);
      return numberedRow(start + index, html("span", "gutter", offset), html("code", "", text), words);
    }),
  );
  reveal(pane, light(pane, current, className));
}

/** Draws the step's own place, or else the one that a return address leads to.
 * @param {View} view @param {number} [chosen] a line @param {number} [preview] a place */
export function drawSource({ at, assembly }, chosen, preview) {
  const place = timeline.places[preview ?? actionAt(at).place];
  const className = classes({ preview, current: !preview, [hue(depths[at])]: true });
  drawLines(at, place, className, chosen);
  if (assembly) drawAssembly(place, className);
}
