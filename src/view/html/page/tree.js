// The activation tree, with the path from the root to the running activation lit.

import { byId, classes, html, hue, reveal, svg, update } from "./dom.js";

/** @import { Timeline, TreeNode, View } from "./timeline.js" */
/** @typedef {{className: string, status: string, ended: boolean, node?: TreeNode}} Look */
/** @typedef {{id?: number, text: string, depth: number, children: Drawn[], width: number, span: number, x: number}} Drawn */

/** A larger tree is drawn only around the path, and then only so many levels of it and so many siblings. */
const WHOLE = 160;
const LEVELS = 9;
const SIBLINGS = 3;
const [CHARACTER, BOX_HEIGHT, LEVEL_HEIGHT, GAP, NARROWEST, LONGEST] = [7.9, 36, 54, 8, 5, 28];

/** Each node's children, and under minus a thread's number its roots. @param {Timeline} timeline */
export function familiesOf(timeline) {
  /** @type {Map<number, number[]>} */
  const families = new Map();
  for (const [id, { parent, thread }] of timeline.nodes.entries()) {
    const key = parent ?? -thread;
    families.get(key)?.push(id) ?? families.set(key, [id]);
  }
  return families;
}

/** @param {string} text */
function shortened(text) {
  return text.length > LONGEST ? `${text.slice(0, LONGEST - 1)}…` : text;
}

/** The nodes to draw, each before its children, under one that is not drawn.
 * @param {Timeline} timeline @param {Map<number, number[]>} families @param {number[]} path @param {number} thread
 * @param {boolean} whole */
function choose(timeline, families, path, thread, whole) {
  const top = whole || path.length === 0 ? undefined : timeline.nodes[path[0]].parent;
  /** @type {(id: number | undefined, text: string, depth: number) => Drawn} */
  const drawn = (id, text, depth) => {
    const characters = Math.max(NARROWEST, text.length, shortened(timeline.nodes[id ?? -1]?.end?.[1] ?? "").length);
    return { id, text, depth, children: [], width: characters * CHARACTER + 14, span: 0, x: 0 };
  };
  const all = [drawn(top ?? -thread, "", 0)];
  for (const [index, parent] of all.entries()) {
    const isOpen = whole || index === 0 || path.includes(parent.id ?? -1) || (path.length === 0 && parent.depth === 1);
    if (parent.id === undefined || !isOpen) continue;
    const children = families.get(parent.id) ?? [];
    const next = path[path.indexOf(parent.id) + 1];
    const middle = Math.max(children.indexOf(next), 0);
    const [start, end] = whole ? [0, Infinity] : [Math.max(0, middle - SIBLINGS), middle + SIBLINGS + 1];
    /** @param {number} count */
    const more = (count) => (count > 0 ? [drawn(undefined, "…", parent.depth + 1)] : []);
    const shown = children
      .slice(start, end)
      .map((id) => drawn(id, shortened(timeline.nodes[id].label), parent.depth + 1));
    parent.children = [...more(start), ...shown, ...more(children.length - end)];
    if (index === 0 && top !== undefined) {
      parent.children.unshift(drawn(undefined, `… under ${timeline.nodes[top].depth.toLocaleString("en")} more`, 1));
    }
    all.push(...parent.children);
  }
  return all;
}

/** Gives each subtree a span of its own, and centres each node over its children. @param {Drawn[]} all */
function arrange(all) {
  /** @param {Drawn} node */
  const below = (node) => node.children.reduce((sum, child) => sum + child.span, 0);
  for (const node of all.toReversed()) node.span = Math.max(node.width + GAP, below(node));
  all[0].x = all[0].span / 2;
  for (const node of all) {
    let left = node.x - below(node) / 2;
    for (const child of node.children) {
      child.x = left + child.span / 2;
      left += child.span;
    }
  }
}

/** How a node stands at a step. @param {View} view @param {number[]} path @param {Drawn} drawn @returns {Look} */
function lookOf({ timeline, at }, path, { id }) {
  if (id === undefined) return { className: "future", status: "", ended: false };
  const [node, step, live] = [timeline.nodes[id], timeline.steps[at], path.includes(id)];
  const ending = node.end && node.end[0] <= step.seq ? node.end[1] : undefined;
  const current = id === step.node;
  const className = `${hue(node.depth)} ${classes({ live, current, future: node.first > step.seq })}`;
  const status = shortened(ending ?? (current ? "running" : live ? "waiting" : ""));
  return { className, status, ended: ending !== undefined, node };
}

/** @param {Drawn} node */
function topOf(node) {
  return (node.depth - 1) * LEVEL_HEIGHT + 4;
}

/** The tree as the textbook draws it. @param {Drawn[]} nodes @param {(drawn: Drawn) => Look} look */
function diagram(nodes, look) {
  const edges = nodes.flatMap((parent) =>
    parent.children.map((child) => {
      const [from, to] = [topOf(parent) + BOX_HEIGHT, topOf(child)];
      const d = `M${parent.x} ${from}C${parent.x} ${to - 4} ${child.x} ${from + 4} ${child.x} ${to}`;
      return svg("path", { d, class: `edge ${look(child).className.replace("current", "")}` });
    }),
  );
  const boxes = nodes.map((drawn) => {
    const { className, status, ended, node } = look(drawn);
    const place = `translate(${drawn.x} ${topOf(drawn)})`;
    return svg(
      "g",
      { class: `node ${className}`, transform: place, ...(node && { "data-seq": node.first }) },
      svg("title", {}, node?.label ?? ""),
      svg("rect", { x: -drawn.width / 2, width: drawn.width, height: BOX_HEIGHT, rx: 7 }),
      svg("text", { y: status ? 16 : 23, class: "name" }, drawn.text),
      svg("text", { y: 30, class: ended ? "result" : "status" }, status),
    );
  });
  return [...edges, ...boxes];
}

/** The tree as indented rows. @param {Drawn} root @param {(drawn: Drawn) => Look} look */
function outline(root, look) {
  /** @type {[string, () => Element][]} */
  const rows = [];
  const waiting = root.children.toReversed();
  for (let drawn = waiting.pop(); drawn; drawn = waiting.pop()) {
    const [{ className, status, ended, node }, { id, text, depth }] = [look(drawn), drawn];
    const make = () => {
      const row = html(
        "div",
        `node ${className}`,
        html("span", "name", text),
        html("span", ended ? "" : "status", status),
      );
      row.style.setProperty("--level", String(depth - 1));
      if (node) [row.dataset.seq, row.title] = [String(node.first), node.label];
      return row;
    };
    rows.push([String([id, text, depth, className, status]), make]);
    waiting.push(...drawn.children.toReversed());
  }
  return rows;
}

/** @param {View} view @param {Map<number, number[]>} families */
export function drawTree(view, families) {
  const { timeline, at } = view;
  const [pane, step] = [byId("tree"), timeline.steps[at]];
  /** @type {number[]} */
  const path = [];
  for (let id = step.node; id !== undefined && path.length <= LEVELS; id = timeline.nodes[id].parent) path.unshift(id);
  const whole = timeline.nodes.length <= WHOLE && path.length <= LEVELS;
  const all = choose(timeline, families, path, step.thread, whole);
  arrange(all);
  /** @param {Drawn} drawn */
  const look = (drawn) => lookOf(view, path, drawn);
  const rows = outline(all[0], look);
  const [width, height] = [all[0].span, topOf(all[all.length - 1]) + BOX_HEIGHT + 6];
  const scale = Math.min((pane.clientWidth - 12) / width, (pane.clientHeight - 12) / height, 1.15);
  // A diagram may shrink a little to fit. A tree that needs more reads better as an outline.
  if (whole && all.length > 1 && scale >= 0.72) {
    const size = { viewBox: `0 0 ${width} ${height}`, width: width * scale, height: height * scale };
    update(pane, [
      [String([scale, ...rows.map(([key]) => key)]), () => svg("svg", size, ...diagram(all.slice(1), look))],
    ]);
  } else {
    update(pane, [["outline", () => html("div", "outline")]]);
    update(pane.children[0], rows);
    reveal(pane, pane.querySelector(".current .name"), 60);
  }
}
