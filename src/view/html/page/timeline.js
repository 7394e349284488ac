// The data that `report::timeline` serialises, and the ways to move through it. A number is an index into a table.

/**
 * @typedef {"call" | "line" | "instruction"} Grain
 * @typedef {{seq: number, kind: string, grains: number, thread: number, depth: number, sentence: number,
 *   node?: number, place?: number, stack?: number, rsp?: number, rbp?: number, registers?: number[]}} Step
 * @typedef {{name: string, lines: string[], missing: string | null}} SourceFile
 * @typedef {{function: string, instructions: {offset: number, text: string, phase: string}[]}} Listing
 * @typedef {{line: [number, number] | null, instruction: [number, number] | null}} Place
 * @typedef {{address: number, size: number, label: string, offset: string, role: string, value: string,
 *   known: boolean, declaration: string, meaning: string, target?: number, leads?: number, damaged: boolean}} Slot
 * @typedef {{label: string, kind: "own" | "foreign" | "folded", summary: string, slots: number[],
 *   aside: string[], record: number[]}} Frame
 * @typedef {{frame: number, place?: number, depth: number, older?: number}} Link
 * @typedef {{label: string, thread: number, depth: number, parent?: number, first: number,
 *   end: [number, string] | null}} TreeNode
 * @typedef {{name: string, build: string | null, notices: string[], log_end: string | null, grains: Grain[],
 *   steps: Step[], threads: number[], start: number, deepest: number, crash: number | null,
 *   marks: {step: number, damage: boolean, text: string}[], nodes: TreeNode[],
 *   output: {seq: number, stderr: boolean, text: string}[], sentences: string[], files: SourceFile[],
 *   listings: Listing[], places: Place[], links: Link[], frames: Frame[], slots: Slot[], banks: string[][],
 *   fields: [string, string][], registers: string[]}} Timeline
 * @typedef {{timeline: Timeline, at: number, grain: Grain, assembly: boolean, textbook: boolean}} View
 */

const GRAIN_BITS = { call: 1, line: 2, instruction: 4 };

/** Unpacks the gzipped JSON in `base64`. @param {string} base64 @returns {Promise<Timeline>} */
export function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * The nearest step of the same thread, in one direction, that is a stop at this grain and no deeper than `depth`.
 * @param {View} view @param {1 | -1} direction
 */
export function seek({ timeline: { steps }, at, grain }, direction, depth = Infinity, from = at + direction) {
  for (let index = from; steps[index]; index += direction) {
    const step = steps[index];
    if (step.thread === steps[at].thread && step.grains & GRAIN_BITS[grain] && step.depth <= depth) return index;
  }
  return undefined;
}

/** The step to show changes from: the previous stop, unless the timeline leaves out calls since. @param {View} view */
export function stepBefore(view) {
  const [previous, { steps }] = [seek(view, -1), view.timeline];
  return previous !== undefined && Math.abs(steps[previous].depth - steps[view.at].depth) <= 2 ? previous : undefined;
}

/** The links of a step's stack, oldest first. @param {Timeline} timeline @param {number | undefined} at */
export function stackAt(timeline, at) {
  const links = [];
  for (let id = at === undefined ? at : timeline.steps[at].stack; id !== undefined; id = timeline.links[id].older) {
    links.push(timeline.links[id]);
  }
  return links.reverse();
}

/** The first step at or after an event, or else the last. @param {Timeline} timeline @param {number} seq */
export function stepOf({ steps }, seq) {
  return steps.findIndex((step, index) => step.seq >= seq || index === steps.length - 1);
}
