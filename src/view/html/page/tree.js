// The activation tree, with the path from the root to the running activation lit.

import { byId, clamp, classes, html, hue, rem, svg, update } from "./dom.js";
import { countWhile, say, timeline, valueAt } from "./timeline.js";

/** @import { View } from "./timeline.js" */

const [BOX_HEIGHT, LEVEL_HEIGHT] = [38, 56];
/** A diagram may shrink this much to fit. A tree that needs more reads better as an outline. */
const MIN_DIAGRAM_SCALE = 0.9;

/** The nodes of a thread, in the order of an outline. @param {number} thread */
export function outlineOf(thread) {
  const { outline, nodes } = timeline;
  const before = (/** @type {number} */ it) => countWhile(outline.length, (row) => nodes[outline[row]].thread < it);
  return outline.slice(before(thread), before(thread + 1));
}

/** How a node stands at a step. @param {number} id @param {number} at @param {number | undefined} chosen */
function lookOf(id, at, chosen) {
  const [node, running] = [timeline.nodes[id], valueAt(timeline.node, at)];
  const [ended, current, future] = [
    node.end !== null && node.end <= at,
    id === running,
    id > running && node.call > at,
  ];
  const live = current || (node.depth > 0 && !ended && !future);
  const state = classes({ live, current, future, fold: node.depth === 0, chosen: id === chosen });
  const progress = node.depth > 0 && live ? say(current ? "running" : "suspended") : "";
  return { className: `${hue(node.depth)} ${state}`, ended, status: ended ? timeline.texts[node.ending] : progress };
}

/** The tree as the textbook draws it. @param {View} view @param {number | undefined} chosen */
function diagram({ at, thread }, chosen) {
  const boxes = timeline.diagrams[thread];
  const topOf = (/** @type {number} */ id) => timeline.nodes[id].level * LEVEL_HEIGHT + 4;
  const edges = boxes.flatMap(({ node, middle }) => {
    const parent = boxes.find((box) => box.node === timeline.nodes[node].parent);
    if (!parent) return [];
    const [from, to] = [topOf(parent.node) + BOX_HEIGHT, topOf(node)];
    const d = `M${parent.middle} ${from}C${parent.middle} ${to - 4} ${middle} ${from + 4} ${middle} ${to}`;
    return [svg("path", { d, class: `edge ${lookOf(node, at, chosen).className.replace("current", "")}` })];
  });
  const shapes = boxes.map(({ node, middle, width, label, ending }) => {
    const { className, status, ended } = lookOf(node, at, chosen);
    return svg(
      "g",
      { class: `node ${className}`, transform: `translate(${middle} ${topOf(node)})`, "data-node": node },
      svg("title", {}, timeline.texts[timeline.nodes[node].label]),
      svg("rect", { x: -width / 2, width, height: BOX_HEIGHT, rx: 7 }),
      svg("text", { y: status ? 16 : 24, class: "name" }, label),
      svg("text", { y: 32, class: ended ? "result" : "status" }, ended ? ending : status),
    );
  });
  return [...edges, ...shapes];
}

/** Draws the diagram, if there is one that fits. @param {View} view @param {number | undefined} chosen */
function drawDiagram(view, chosen) {
  const [pane, boxes] = [byId("tree"), timeline.diagrams[view.thread] ?? []];
  const width = Math.max(...boxes.map((box) => box.middle + box.width / 2)) + 4;
  const height = Math.max(...boxes.map(({ node }) => timeline.nodes[node].level)) * LEVEL_HEIGHT + BOX_HEIGHT + 8;
  const usual = rem() / 15;
  const scale = Math.min((pane.clientWidth - 12) / width, (pane.clientHeight - 12) / height, 1.1 * usual);
  if (boxes.length === 0 || scale < MIN_DIAGRAM_SCALE * usual) return false;
  const size = { viewBox: `-2 0 ${width} ${height}`, width: width * scale, height: height * scale };
  const key = String([scale, ...boxes.map(({ node }) => Object.values(lookOf(node, view.at, chosen)))]);
  update(pane, [[key, () => svg("svg", size, ...diagram(view, chosen))]]);
  return true;
}

/** The rows that are in sight. With `follows`, the chosen or the running one is among them.
 * @param {View} view @param {number | undefined} chosen @param {boolean} follows */
function drawOutline({ at, thread }, chosen, follows) {
  const [pane, rows] = [byId("tree"), outlineOf(thread)];
  if (rows.length === 0) return update(pane, [["none", () => html("p", "empty", say("no_calls"))]]);
  update(pane, [["outline", () => html("div", "outline")]]);
  const list = /** @type {HTMLElement} */ (pane.children[0]);
  list.style.height = `calc(${rows.length} * var(--line))`;
  const [line, room] = [list.getBoundingClientRect().height / rows.length, pane.clientHeight];
  const wanted = Math.max(rows.indexOf(chosen ?? valueAt(timeline.node, at)), 0);
  const margin = clamp((room - line) / 2, 0, 3 * line);
  if (follows) pane.scrollTop = clamp(pane.scrollTop, (wanted + 1) * line + margin - room, wanted * line - margin);
  const first = Math.floor(pane.scrollTop / line);
  const inSight = rows.slice(first, first + Math.ceil(room / line) + 1);
  // The levels nearest the root go out of sight, so that a deep call keeps room for its name.
  const levels = inSight.map((id) => timeline.nodes[id].level);
  const maxIndent = Math.floor(pane.clientWidth / line / 1.6);
  const hidden = Math.max(0, Math.max(...levels) - maxIndent);
  list.style.paddingTop = `calc(${first} * var(--line))`;
  update(
    list,
    inSight.map((id, index) => {
      const [{ className, status, ended }, label] = [lookOf(id, at, chosen), timeline.texts[timeline.nodes[id].label]];
      const level = Math.max(levels[index] - hidden, 0);
      const make = () => {
        const ending = html("span", ended ? "result" : "status", status);
        const row = html("div", `node ${className}`, html("span", "name", label), ending);
        row.style.setProperty("--level", String(level));
        [row.dataset.node, row.title] = [String(id), `${label} ${status}`];
        return row;
      };
      return [String([id, level, className, status]), make];
    }),
  );
}

/** @param {View} view @param {number | undefined} chosen */
export function drawTree(view, chosen, follows = true) {
  if (byId("tree").clientHeight > 0 && !drawDiagram(view, chosen)) drawOutline(view, chosen, follows);
}
