// The plot of depth along the run, with its marks and its gaps.

import { byId, fill, html, rem, svg } from "./dom.js";
import { depths, sentenceAt, threads, timeline } from "./timeline.js";

const [COLUMNS, HEIGHT] = [1200, 40];

/** How far along the timeline a step is, from 0 to 1. @param {number} at */
export function fraction(at) {
  return at / Math.max(depths.length - 1, 1);
}

/** @param {number} thread */
export function drawPlot(thread) {
  const columns = Math.min(COLUMNS, depths.length);
  const peaks = new Float64Array(columns);
  for (let [at, depth] = [0, 0]; at < depths.length; at++) {
    const column = Math.round(fraction(at) * (columns - 1));
    if (threads[at] === thread) depth = depths[at];
    if (depth > peaks[column]) peaks[column] = depth;
  }
  // An overflow would flatten everything before it.
  const peak = Math.max(...peaks, 1);
  const scale = peak > 64 ? Math.log1p : Number;
  const outline = [...peaks].map((value, at) => `V${HEIGHT * (1 - (0.94 * scale(value)) / scale(peak))}H${at + 0.5}`);
  const area = svg("path", {
    d: `M-0.5 ${HEIGHT}${outline.join("")}V${HEIGHT}`,
    "vector-effect": "non-scaling-stroke",
  });
  fill(byId("plot"), [svg("svg", { viewBox: `0 0 ${columns - 1 || 1} ${HEIGHT}`, preserveAspectRatio: "none" }, area)]);
}

/** Of signs that would cover each other a mistake wins, and then a gap. Every gap has its stripe besides. */
export function drawMarks() {
  const marks = timeline.marks.map(({ step, is_mistake, text }) => ({
    step,
    text,
    kind: is_mistake ? "mistake" : "note",
  }));
  const gaps = timeline.gaps.map(({ step }) => ({ step, text: sentenceAt(step), kind: "gap" }));
  const ranked = [...marks.filter(({ kind }) => kind === "mistake"), ...gaps, ...marks];
  const apart = (1.6 * rem()) / byId("timeline").clientWidth;
  /** @type {typeof ranked} */
  const shown = [];
  for (const mark of ranked)
    if (shown.every(({ step }) => Math.abs(fraction(step) - fraction(mark.step)) >= apart)) shown.push(mark);
  /** @type {(element: HTMLElement, step: number) => HTMLElement} */
  const placed = (element, step) => {
    element.style.left = `${100 * fraction(step)}%`;
    return element;
  };
  const buttons = shown.map(({ step, text, kind }) => {
    const button = html("button", `mark ${kind}`, { mistake: "✖", note: "◆", gap: "⋯" }[kind]);
    Object.assign(button, { title: text, ariaLabel: text }).dataset.step = String(step);
    return placed(button, step);
  });
  fill(byId("marks"), [...gaps.map(({ step }) => placed(html("span", "stripe"), step)), ...buttons]);
}
