// The plot of depth along the run, with its marks.

import { byId, fill, html, svg } from "./dom.js";

/** @import { Timeline } from "./timeline.js" */

const [COLUMNS, HEIGHT, MAX_MARKS] = [1200, 40, 120];

/** How far along the timeline a step is, from 0 to 1. @param {Timeline} timeline @param {number} at */
export function fraction(timeline, at) {
  return at / Math.max(timeline.steps.length - 1, 1);
}

/** @param {Timeline} timeline @param {number} thread */
export function drawPlot(timeline, thread) {
  const columns = Math.min(COLUMNS, timeline.steps.length);
  const peaks = new Array(columns).fill(0);
  let depth = 0;
  for (const [at, step] of timeline.steps.entries()) {
    const column = Math.round(fraction(timeline, at) * (columns - 1));
    if (step.thread === thread) depth = step.depth;
    peaks[column] = Math.max(peaks[column], depth);
  }
  // An overflow would flatten everything before it.
  const peak = Math.max(...peaks, 1);
  const scale = peak > 64 ? Math.log1p : Number;
  const outline = peaks.map(
    (value, column) => `V${HEIGHT * (1 - (0.94 * scale(value)) / scale(peak))}H${column + 0.5}`,
  );
  const area = svg("path", {
    d: `M-0.5 ${HEIGHT}${outline.join("")}V${HEIGHT}`,
    "vector-effect": "non-scaling-stroke",
  });
  fill(byId("plot"), [svg("svg", { viewBox: `0 0 ${columns - 1 || 1} ${HEIGHT}`, preserveAspectRatio: "none" }, area)]);

  // Of marks that would cover each other, damage wins, and else the first.
  /** @type {Map<number, HTMLElement>} */
  const marks = new Map();
  for (const { step, damage, text } of timeline.marks.toSorted((a, b) => +a.damage - +b.damage || b.step - a.step)) {
    const mark = html("button", damage ? "mark damage" : "mark", damage ? "✖" : "◆");
    Object.assign(mark, { title: text, ariaLabel: text, tabIndex: -1 });
    mark.dataset.step = String(step);
    mark.style.left = `${100 * fraction(timeline, step)}%`;
    marks.set(Math.round(fraction(timeline, step) * MAX_MARKS), mark);
  }
  fill(byId("marks"), [...marks.values()]);
}
