// The heap: each block at the one place that the timeline gives it. Only those near the view are drawn.

import { fieldElement, patchCell } from "./cards.js";
import { byId, clamp, html, isShown, patch } from "./dom.js";
import { cellsOf, readBox } from "./memory.js";
import { seek } from "./moves.js";
import { shapeAt, textAt, timeline, valueAt } from "./timeline.js";

/** @import { Block, View } from "./timeline.js" */
/** @import { Box, Memory } from "./memory.js" */

/** The grid shrinks by no more than this to fit, and a figure has no more blocks than that. */
const [MIN_SCALE, MAX_FIGURE_BLOCKS] = [0.87, 500];
const extent = timeline.blocks.reduce(
  ({ x, y }, block) => ({ x: Math.max(x, block.x + block.width), y: Math.max(y, block.y + block.height) }),
  { x: 1, y: 1 },
);
/** By card and shape. @type {Map<string, HTMLElement>} */
let blockElements = new Map();

/** Where a block is in the window, drawn or not. @param {Block} block */
export function placeOf({ x, y, width, height }) {
  const grid = byId("blocks").getBoundingClientRect();
  const [column, line] = [grid.width / extent.x, grid.height / extent.y];
  return new DOMRect(grid.left + x * column, grid.top + y * line, width * column, height * line);
}

/** Sizes the grid for its pane. */
export function fitHeap() {
  const { style } = byId("blocks");
  style.cssText = `width: ${extent.x}ch; height: calc(${extent.y} * var(--line))`;
  const scale = clamp((byId("heap").clientWidth - 34) / byId("blocks").offsetWidth, MIN_SCALE, 1);
  style.fontSize = `${Math.floor(100 * scale)}%`;
}

/** Scrolls just enough to show a block. @param {Block} block */
export function revealBlock(block) {
  const pane = byId("heap");
  const [outer, inner] = [pane.getBoundingClientRect(), placeOf(block)];
  const margin = clamp((outer.height - inner.height) / 2, 0, 40);
  pane.scrollTop += Math.min(inner.top - outer.top - margin, Math.max(inner.bottom - outer.bottom + margin, 0));
  pane.scrollLeft += Math.min(inner.left - outer.left - 20, Math.max(inner.right - outer.right + 20, 0));
}

/** The block that has just been stored to, or has just come or been freed, or else that a changed pointer or one of
 * the newest frame's leads to. @param {Memory} memory @param {View} view */
export function blockOfNews({ stack, statics, blocks, isStored }, view) {
  const before = seek(view, -1) ?? view.at;
  for (const block of blocks.values()) {
    const card = timeline.cards[block.card];
    const last = shapeAt(card, view.at).rows.at(-1);
    const isWritten = last && isStored(valueAt(card.address, view.at), last.offset + last.size);
    if (isWritten || valueAt(card.shape, view.at) !== valueAt(card.shape, before)) return block;
  }
  const pointers = cellsOf([...statics, ...stack]).filter(({ arrows }) => blocks.has(arrows[0]?.block ?? -1));
  return blocks.get((pointers.findLast((cell) => cell.isChanged) ?? pointers.at(-1))?.arrows[0].block ?? -1);
}

/** @param {Box} box @param {Block} block */
function blockElement({ shape }, { x, y, width, height }) {
  const rows = shape.rows.map(({ fields }) =>
    html("div", fields.length > 1 ? "fields" : "single", ...fields.map(({ name }) => fieldElement(name))),
  );
  const element = html("div", `block ${shape.kind}`, html("h3", ""), ...rows);
  element.style.cssText = `left: ${x}ch; width: ${width}ch; top: calc(${y} * var(--line)); height: calc(${height} * var(--line))`;
  return element;
}

/** Reads the blocks near the view into `memory`. @param {Memory} memory @param {View} view */
export function readHeap(memory, view) {
  const [pane, grid] = [byId("heap"), byId("blocks")];
  const [line, column] = [grid.offsetHeight / extent.y, grid.offsetWidth / extent.x];
  const [top, left, { clientHeight, clientWidth }] = [pane.scrollTop, pane.scrollLeft, pane];
  const isNear = (/** @type {Block} */ { x, y, width, height }) =>
    (y + height) * line > top - clientHeight / 4 &&
    y * line < top + 1.25 * clientHeight &&
    (x + width) * column > left - clientWidth / 4 &&
    x * column < left + 1.25 * clientWidth;
  const present = isShown(pane) ? [...memory.blocks.values()] : [];
  const near = view.isFigure ? present.slice(0, MAX_FIGURE_BLOCKS) : present.filter(isNear);
  memory.heap = near.map((block) => Object.assign(readBox(block.card, "heap", view.at, memory.isStored), { block }));
}

/** @param {Memory} memory @param {View} view */
export function drawHeap({ heap, blocks }, view) {
  /** @type {Map<string, HTMLElement>} */
  const kept = new Map();
  for (const box of heap) {
    const [key, block] = [`${box.id} ${valueAt(box.card.shape, view.at)}`, /** @type {Block} */ (box.block)];
    const element = blockElements.get(key) ?? byId("blocks").appendChild(blockElement(box, block));
    kept.set(key, element);
    patch(element.children[0], textAt(box.card.label, view.at));
    element.title = textAt(box.card.summary, view.at);
    const values = element.querySelectorAll(".value");
    // An arrow says where a pointer leads, and keeps the block narrow.
    for (const [index, cell] of box.rows.flat().entries())
      patchCell(cell, values[index], view, cell.pointee && cell.arrows.length > 0 ? "●" : cell.value);
    box.element = element;
  }
  for (const [key, element] of blockElements) if (!kept.has(key)) element.remove();
  blockElements = kept;
  byId("no-blocks").hidden = blocks.size > 0;
}
