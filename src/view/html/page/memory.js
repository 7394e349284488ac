// What the stack, the statics and the heap hold at one step, before any of it is drawn.

import { storedSince } from "./moves.js";
import { listedAt, processAt, shapeAt, timeline, UNKNOWN, valueAt } from "./timeline.js";

/** @import { Arrow, Block, Card, Field, Row, Shape, View } from "./timeline.js" */
/**
 * @typedef {{field: Field, row: Row, box: Box, address: number, size: number, value: string, pointee: string,
 *   isKnown: boolean, isChanged: boolean, arrows: Arrow[], isTarget: boolean, element?: HTMLElement}} Cell
 * @typedef {{id: number, pane: string, card: Card, shape: Shape, address: number, rows: Cell[][], block?: Block,
 *   element?: HTMLElement}} Box
 * @typedef {{stack: Box[], statics: Box[], blocks: Map<number, Block>, heap: Box[],
 *   isStored: (address: number, size: number) => boolean}} Memory
 */

/** @param {number} id @param {string} pane @param {number} at @param {Memory["isStored"]} isStored */
export function readBox(id, pane, at, isStored) {
  const card = timeline.cards[id];
  /** @type {Box} */
  const box = { id, pane, card, shape: shapeAt(card, at), address: valueAt(card.address, at), rows: [] };
  /** @type {(row: Row, field: Field) => Cell} */
  const read = (row, field) => {
    const [value, pointee, arrows] = [0, 1, 2].map((part) => valueAt(card.parts[field.cell + part], at));
    const [address, size, isKnown] = [box.address + field.offset, field.size, value > UNKNOWN];
    return {
      ...{ field, row, box, address, size, isKnown, isTarget: false },
      value: timeline.texts[value],
      pointee: timeline.texts[pointee],
      arrows: timeline.arrows[arrows],
      isChanged: isKnown && isStored(address, size),
    };
  };
  box.rows = box.shape.rows.map((row) => row.fields.map((field) => read(row, field)));
  return box;
}

/** @param {Box[]} boxes */
export function cellsOf(boxes) {
  return boxes.flatMap((box) => box.rows.flat());
}

/** @param {{address: number, size: number}} bytes @param {number} address */
export function holds(bytes, address) {
  return bytes.address <= address && address < bytes.address + bytes.size;
}

/** All but the heap's boxes, of which only those in sight are read. @param {View} view @returns {Memory} */
export function readMemory(view) {
  const [{ at }, isStored, process] = [view, storedSince(view), processAt(view.at)];
  const stack = listedAt(timeline.stack, at).map((id) => readBox(id, "stack", at, isStored));
  const statics = listedAt(timeline.statics, at).map((id) => readBox(id, "statics", at, isStored));
  const present = timeline.blocks.filter((it) => it.process === process && valueAt(timeline.cards[it.card].shape, at));
  return { stack, statics, blocks: new Map(present.map((block) => [block.card, block])), heap: [], isStored };
}

/** Each arrow, with the cell that it leads to unless that is in the heap, which it marks as a target.
 * @param {Memory} memory @returns {{from: Cell, arrow: Arrow, to?: Cell}[]} */
export function linksOf({ stack, statics, heap }) {
  const named = cellsOf([...stack, ...statics]);
  return [...named, ...cellsOf(heap)].flatMap((from) =>
    from.arrows.map((arrow) => {
      const among = arrow.block === null ? named : cellsOf(heap.filter(({ id }) => id === arrow.block));
      const to = among.find((cell) => holds(cell, arrow.address));
      if (to) to.isTarget = true;
      return { from, arrow, to };
    }),
  );
}

/** @param {Cell} cell @param {View} view */
export function isChosen({ box, address, size }, { choice }) {
  return choice?.pane === box.pane && choice.address === address && choice.size === size;
}

/** What a cell is called, with what it holds. @param {Cell} cell */
export function nameOf({ row, field, box }) {
  const variable = row.declaration || row.meaning.split(/\0| →|,/)[0];
  return [box.block ? "" : variable, field.name].filter(Boolean).join(" · ");
}
