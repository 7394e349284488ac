// The activation tree, with the path from the root to the running activation lit.

import { byId, classes, fill, html, hue, reveal, svg } from "./dom.js";

/** @import { Film, View } from "./film.js" */
/** @typedef {{id?: number, text: string, depth: number, children: Drawn[], width: number, span: number, x: number}} Drawn */

/** A larger tree is drawn only around the path, and then only so many levels of it and so many siblings. */
const WHOLE = 160;
const LEVELS = 14;
const SIBLINGS = 2;
const [CHARACTER, BOX_HEIGHT, LEVEL_HEIGHT, GAP, LONGEST] = [7.9, 36, 54, 8, 24];

/** Each node's children, and under minus a thread's number its roots. @param {Film} film */
export function familiesOf(film) {
  /** @type {Map<number, number[]>} */
  const families = new Map();
  for (const [id, { parent, thread }] of film.nodes.entries()) {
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
 * @param {Film} film @param {Map<number, number[]>} families @param {number[]} path @param {number} thread */
function choose(film, families, path, thread) {
  const whole = film.nodes.length <= WHOLE && path.length <= LEVELS;
  const top = whole || path.length === 0 ? undefined : film.nodes[path[0]].parent;
  /** @type {(id: number | undefined, text: string, depth: number) => Drawn} */
  const drawn = (id, text, depth) => {
    const characters = Math.max(text.length, shortened(film.nodes[id ?? -1]?.end?.[1] ?? "").length);
    return { id, text, depth, children: [], width: characters * CHARACTER + 14, span: 0, x: 0 };
  };
  const all = [drawn(top ?? -thread, "", 0)];
  for (const [index, parent] of all.entries()) {
    if (parent.id === undefined) continue;
    const children = families.get(parent.id) ?? [];
    const isOpen = whole || index === 0 || path.includes(parent.id);
    const next = path[path.indexOf(parent.id) + 1];
    const middle = Math.max(children.indexOf(next), 0);
    const [start, end] = whole ? [0, Infinity] : [Math.max(0, middle - SIBLINGS), isOpen ? middle + SIBLINGS + 1 : 0];
    /** @param {number} count */
    const more = (count) => (count > 0 ? [drawn(undefined, `+${count.toLocaleString("en")}`, parent.depth + 1)] : []);
    const shown = children.slice(start, end).map((id) => drawn(id, shortened(film.nodes[id].label), parent.depth + 1));
    parent.children = [...more(start), ...shown, ...more(children.length - end)];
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

/** @param {View} view @param {Map<number, number[]>} families */
export function drawTree({ film, at }, families) {
  const [pane, step] = [byId("tree"), film.steps[at]];
  /** @type {number[]} */
  const path = [];
  for (let id = step.node; id !== undefined && path.length <= LEVELS; id = film.nodes[id].parent) path.unshift(id);
  const all = choose(film, families, path, step.thread);
  if (all.length === 1) return fill(pane, [html("p", "empty", "This thread made no traced call.")]);
  arrange(all);

  /** @param {Drawn} node */
  const top = (node) => (node.depth - 1) * LEVEL_HEIGHT + 4;
  /** @param {Drawn} drawn */
  const state = ({ id }) =>
    classes({
      live: id !== undefined && path.includes(id),
      future: id === undefined || film.nodes[id].first > step.seq,
    });
  const edges = all.slice(1).flatMap((parent) =>
    parent.children.map((child) => {
      const [from, to] = [top(parent) + BOX_HEIGHT, top(child)];
      const d = `M${parent.x} ${from}C${parent.x} ${to - 4} ${child.x} ${from + 4} ${child.x} ${to}`;
      return svg("path", { d, class: `edge ${state(child)}` });
    }),
  );
  const boxes = all.slice(1).map((drawn) => {
    const node = drawn.id === undefined ? undefined : film.nodes[drawn.id];
    const isCurrent = node !== undefined && drawn.id === step.node;
    const ending = node?.end && node.end[0] <= step.seq ? node.end[1] : undefined;
    const status = ending ?? (isCurrent ? "running" : state(drawn) === "live" ? "waiting" : "");
    const className = `node ${hue(node?.depth ?? 0)} ${state(drawn)} ${classes({ current: isCurrent, more: !node })}`;
    return svg(
      "g",
      { class: className, transform: `translate(${drawn.x} ${top(drawn)})`, ...(node && { "data-seq": node.first }) },
      svg("title", {}, node?.label ?? "calls that are not drawn"),
      svg("rect", { x: -drawn.width / 2, width: drawn.width, height: BOX_HEIGHT, rx: 7 }),
      svg("text", { y: status ? 16 : 23 }, drawn.text),
      svg("text", { y: 30, class: ending ? "result" : "status" }, shortened(status)),
    );
  });
  const [width, height] = [all[0].span, top(all[all.length - 1]) + BOX_HEIGHT + 6];
  // A tree that is only a little too large shrinks to fit, and a larger one scrolls.
  const fit = Math.min((pane.clientWidth - 12) / width, (pane.clientHeight - 12) / height);
  const scale = fit < 0.7 ? 0.9 : Math.min(fit, 1.15);
  const size = { viewBox: `0 0 ${width} ${height}`, width: width * scale, height: height * scale };
  fill(pane, [svg("svg", size, ...edges, ...boxes)]);
  reveal(pane, pane.querySelector(".current"), 60);
}
