// The ways through the timeline, by the rules of `report::timeline::moves`. A move gives a step, or why there is none.

import {
  actionAt,
  columnsOf,
  countWhile,
  depths,
  numbers,
  processAt,
  say,
  threads,
  timeline,
  valueAt,
} from "./timeline.js";

/** @import { View } from "./timeline.js" */
/** @typedef {number | string | undefined} Move */

const GRAIN_BITS = { call: 1, line: 2, instruction: 4 };
const stores = columnsOf(timeline.stores, 3);
const storeCount = stores.length / 3;

/** The nearest stop in one direction that is no deeper than `depth`.
 * @param {Pick<View, "at" | "thread" | "grain">} view @param {1 | -1} direction */
export function seek({ at, thread, grain }, direction, depth = Infinity, from = at + direction) {
  const bit = GRAIN_BITS[grain];
  for (let index = from; index >= 0 && index < depths.length; index += direction) {
    if (depths[index] > depth) continue;
    const { grains, kind } = actionAt(index);
    if (grains & bit && (threads[index] === thread || kind === "gap")) return index;
  }
  return undefined;
}

/** The end of the running call, or its start. From there it is the caller's. @param {number} at @param {1 | -1} direction */
export function outOf(at, direction) {
  for (let id = valueAt(timeline.node, at); id > 0; id = timeline.nodes[id].parent) {
    const step = direction > 0 ? timeline.nodes[id].end : timeline.nodes[id].call;
    if (step !== null && Math.sign(step - at) === direction) return step;
  }
  return undefined;
}

/** Where a thread is by a step, or else where it starts. @param {number} thread @param {number} at */
export function threadBy(thread, at) {
  const latest = threads.lastIndexOf(thread, at);
  return latest >= 0 ? latest : threads.indexOf(thread);
}

/** @param {number} seq */
function commandFrom(seq) {
  return timeline.command?.join(String(seq)) ?? "";
}

/** The step of an event or the nearest to it, and why it is not the very one. @param {number} seq @returns {[number, string]} */
export function stepOf(seq) {
  const gap = timeline.gaps.find(({ first, last }) => first <= seq && seq <= last);
  const [exact, next] = [numbers.indexOf(seq), numbers.findIndex((number) => number > seq)];
  if (exact >= 0) return [exact, ""];
  if (gap) return [gap.step, say("step_left_out", seq, commandFrom(seq))];
  return next >= 0 ? [next, ""] : [numbers.length - 1, say("past_the_end", seq)];
}

/** The next run of a line, from the start again if need be. @param {number} file @param {number} line @param {number} at */
export function visit(file, line, at) {
  /** @param {string[]} kinds */
  const next = (...kinds) => {
    const isThere = timeline.actions.map(({ kind, place }) => {
      const [itsFile, itsLine] = timeline.places[place].line ?? [];
      return kinds.includes(kind) && itsFile === file && itsLine === line;
    });
    for (let distance = 1; distance <= depths.length; distance++) {
      const index = (at + distance) % depths.length;
      if (isThere[timeline.steps[index]]) return index;
    }
    return undefined;
  };
  const firstRun = timeline.files[file].first_runs.find(([number]) => number === line);
  const elsewhere = firstRun && say("line_left_out", line, commandFrom(firstRun[1]));
  return next("line", "call") ?? elsewhere ?? next("instruction") ?? say("line_never_runs", line);
}

/** The index of the first store that `step` or a later one shows. @param {number} step */
function firstStoreOf(step) {
  return countWhile(storeCount, (index) => stores[index] < step);
}

/** Tells whether any of some bytes has been stored to since the previous stop. @param {View} view */
export function storedSince(view) {
  /** @type {Map<number, number>} */
  const ends = new Map();
  const process = processAt(view.at);
  for (let index = firstStoreOf((seek(view, -1) ?? -1) + 1); index < storeCount && stores[index] <= view.at; index++) {
    const [start, size] = [stores[storeCount + index], stores[2 * storeCount + index]];
    if (processAt(stores[index]) === process) ends.set(start, Math.max(start + size, ends.get(start) ?? 0));
  }
  const starts = Float64Array.from(ends.keys()).sort();
  let highest = 0;
  const reaches = starts.map((start) => {
    highest = Math.max(highest, ends.get(start) ?? 0);
    return highest;
  });
  return (/** @type {number} */ address, /** @type {number} */ size) =>
    size > 0 && reaches[countWhile(starts.length, (index) => starts[index] < address + size) - 1] > address;
}

/** The stop that first shows the next store to what is chosen, or the last that an earlier stop shows.
 * @param {View} view @param {1 | -1} direction */
export function storeTo({ at, grain, choice }, direction) {
  if (!choice) return say("nothing_chosen");
  const gap =
    direction > 0 ? timeline.gaps.find(({ step }) => step > at) : timeline.gaps.findLast(({ step }) => step < at);
  const first = direction > 0 ? firstStoreOf(at + 1) : firstStoreOf(at) - 1;
  for (let index = first; index >= 0 && index < storeCount; index += direction) {
    const [step, start, size] = [stores[index], stores[storeCount + index], stores[2 * storeCount + index]];
    if (gap && Math.sign(step - gap.step) === direction) break;
    if (start >= choice.address + choice.size || choice.address >= start + size) continue;
    const stop = seek({ at: step - 1, thread: threads[step], grain }, 1) ?? step;
    if (processAt(step) === processAt(at) && Math.sign(stop - at) === direction) return stop;
  }
  if (gap) return say("store_left_out", commandFrom(gap.first));
  return say(direction > 0 ? "no_later_store" : "no_earlier_store");
}
