// The data that `report::timeline` serialises, and how to read it at one step. A number is an index into a table.

/**
 * @typedef {"call" | "line" | "instruction"} Grain
 * @typedef {number[]} Track
 * @typedef {{kind: string, grains: number, sentence: number, place: number}} Action
 * @typedef {{name: string, lines: string[], missing: string | null, first_runs: [number, number][]}} SourceFile
 * @typedef {{function: string, instructions: {offset: string, text: string, phase: string}[]}} Listing
 * @typedef {{line: [number, number] | null, instruction: [number, number] | null}} Place
 * @typedef {{name: string, offset: number, size: number, cell: number}} Field
 * @typedef {{offset: number, size: number, position: string, role: string, declaration: string, meaning: string,
 *   fields: Field[], leads: number, is_damaged: boolean}} Row
 * @typedef {{kind: string, rows: Row[], given_up: number, remarks: string[], record: [string, string][]}} Shape
 * @typedef {{shape: Track, address: Track, label: Track, summary: Track, depth: Track, place: Track,
 *   parts: Track[]}} Card
 * @typedef {{address: number, block: number | null, dangles: boolean}} Arrow
 * @typedef {{card: number, process: number, x: number, y: number, width: number, height: number}} Block
 * @typedef {{label: number, thread: number, depth: number, level: number, parent: number, call: number,
 *   end: number | null, ending: number}} TreeNode
 * @typedef {{name: string, build: string | null, notices: string[], command: [string, string] | null, grains: Grain[],
 *   threads: {number: number, process: number}[], upwards: boolean, start: number, deepest: number,
 *   crash: number | null, marks: {step: number, is_mistake: boolean, text: string}[],
 *   gaps: {step: number, first: number, last: number}[], output: {step: number, channel: string, text: string}[],
 *   steps: number[], numbers: Track, thread: Track, depth: Track, node: Track, stack: Track, statics: Track,
 *   rsp: Track, rbp: Track, parts: Track[], stores: number[], actions: Action[], texts: string[],
 *   sentences: {phrase: string, first: number}[], files: SourceFile[], listings: Listing[], places: Place[],
 *   lists: number[][], cards: Card[], shapes: Shape[], arrows: Arrow[][], blocks: Block[], nodes: TreeNode[],
 *   outline: number[], registers: string[], words: Record<string, string>, keys: [string, string][],
 *   diagrams: Record<number, {node: number, middle: number, width: number, label: string, ending: string}[]>}} Timeline
 * @typedef {{pane: string, address: number, size: number, name: string}} Choice
 * @typedef {{at: number, thread: number, grain: Grain, assembly: boolean, textbook: boolean, tab: string,
 *   choice?: Choice, isFigure?: boolean}} View
 */

/** Unpacks the gzipped JSON in `base64`. @param {string} base64 @returns {Promise<Timeline>} */
function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export const timeline = await unpack(document.getElementById("data")?.textContent ?? "");

/** The text of a value that is not known. Those before it are no values either. */
export const UNKNOWN = 2;

/** @type {WeakSet<number[]>} */
const summed = new WeakSet();

/** A series, one column after the other. Its differences are added up when it is first read. @param {number[]} series */
export function columnsOf(series, count = 2) {
  if (series.length > 0 && !summed.has(series)) {
    const rows = series.length / count;
    for (let start = 0; start < series.length; start += rows)
      for (let index = start + 1; index < start + rows; index++) series[index] += series[index - 1];
    summed.add(series);
  }
  return series;
}

/** How many of the first `length` indices pass a test that only the lower ones pass.
 * @param {number} length @param {(index: number) => boolean} passes */
export function countWhile(length, passes) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Track} track @param {number} at */
export function valueAt(track, at) {
  const rows = columnsOf(track).length / 2;
  const changes = countWhile(rows, (index) => track[index] <= at);
  return changes > 0 ? track[rows + changes - 1] : 0;
}

/** @param {Track} track @param {number} at */
export function textAt(track, at) {
  return timeline.texts[valueAt(track, at)];
}

/** A track's value at every step, for those that moves scan. @param {Track} track */
function atEveryStep(track) {
  const [values, rows] = [new Float64Array(timeline.steps.length), columnsOf(track).length / 2];
  for (let row = 0; row < rows; row++)
    values.fill(track[rows + row], track[row], row + 1 < rows ? track[row + 1] : undefined);
  return values;
}

export const [threads, depths, numbers] = [timeline.thread, timeline.depth, timeline.numbers].map(atEveryStep);
for (let at = 0; at < numbers.length; at++) numbers[at] += at;

const processes = new Map(timeline.threads.map(({ number, process }) => [number, process]));

/** @param {number} at */
export function processAt(at) {
  return processes.get(threads[at]);
}

/** @param {number} at */
export function actionAt(at) {
  return timeline.actions[timeline.steps[at]];
}

/** `Timeline::fill`. @param {string} phrase @param {Track[]} parts @param {number} at */
export function phraseAt(phrase, parts, at, first = 0) {
  return phrase.replace(/\0(\d*)\0/g, (_, hole) => textAt(parts[hole === "" ? first++ : Number(hole)] ?? [], at));
}

/** @param {number} at */
export function sentenceAt(at) {
  const { phrase, first } = timeline.sentences[actionAt(at).sentence];
  return phraseAt(phrase, timeline.parts, at, first);
}

/** One of the timeline's fixed words, with `parts` in place of its `{}`. @param {string} name @param {(string | number)[]} parts */
export function say(name, ...parts) {
  return timeline.words[name].replaceAll("{}", () => parts.shift()?.toLocaleString("en") ?? "");
}

/** The cards that a track lists at a step. @param {Track} list @param {number} at */
export function listedAt(list, at) {
  return timeline.lists[valueAt(list, at)];
}

/** @param {Card} card @param {number} at */
export function shapeAt(card, at) {
  return timeline.shapes[valueAt(card.shape, at)];
}
