// Draws the frames of the stack and the statics. A box is made when its shape changes, and else only patched.

import { byId, classes, html, hue, patch, reveal, update } from "./dom.js";
import { cellsOf, holds, isChosen } from "./memory.js";
import { phraseAt, say, textAt, timeline, valueAt } from "./timeline.js";

/** @import { Row, View } from "./timeline.js" */
/** @import { Box, Cell, Memory } from "./memory.js" */

/** A value with more characters than the first needs a wide column, and with more than the second a row of its own. */
const [WIDE, LONG] = [10, 17];
/** An array with more elements than the first shows as many as the second, and those that matter now. */
const [UNFOLDED, LEADING] = [40, 12];
/** The addresses of the arrays that have been unfolded. @type {Set<number>} */
export const unfolded = new Set();
/** @type {WeakMap<Element, Cell>} */
export const cellOfElement = new WeakMap();

/** @param {Row} row */
function hasFields(row) {
  return row.fields.length > 1 || row.fields[0].name !== "";
}

/** A member or an element, whose value `patchCell` fills in. @param {string} name */
export function fieldElement(name) {
  return html("span", "field", html("span", "name", name), html("span", "value"));
}

/** @param {Cell} cell @param {Element} element @param {View} view */
export function patchCell(cell, element, view, text = cell.value) {
  const dangling = cell.arrows.some((arrow) => arrow.dangles);
  const state = { changed: cell.isChanged, unknown: !cell.isKnown, chosen: isChosen(cell, view), dangling };
  patch(element, text, `value ${classes({ ...state, target: cell.isTarget && cell.field.name })}`);
  cell.element = /** @type {HTMLElement} */ (element);
  cellOfElement.set(element, cell);
}

/** @param {Row} row */
function slotElement(row) {
  const fields = () => [...row.fields.map(({ name }) => fieldElement(name)), html("button", "more")];
  const slot = html(
    "div",
    "slot",
    html("span", "markers"),
    html("span", "address"),
    html("span", "offset", row.position),
    hasFields(row) ? html("span", "fields", ...fields()) : html("span", "value"),
    html("span", "meaning", html("b", "", row.declaration), html("span", "")),
  );
  if (row.leads > 0) slot.dataset.leads = String(row.leads);
  return slot;
}

/** @param {Cell[]} cells @param {Element} parent @param {View} view */
function patchFields(cells, parent, view) {
  const isOpen = cells.length <= UNFOLDED || unfolded.has(cells[0].address);
  const changes = cells.filter((cell) => cell.isChanged).slice(-LEADING);
  let hidden = 0;
  for (const [index, cell] of cells.entries()) {
    const field = /** @type {HTMLElement} */ (parent.children[index]);
    const matters = changes.includes(cell) || cell.isTarget || isChosen(cell, view);
    const isHidden = !(isOpen || index < LEADING || matters);
    if (field.hidden !== isHidden) field.hidden = isHidden;
    if (isHidden) hidden++;
    else patchCell(cell, field.children[1], view, cell.value + cell.pointee);
  }
  const more = /** @type {HTMLElement} */ (parent.lastElementChild);
  [more.hidden, more.dataset.unfold] = [hidden === 0, String(cells[0].address)];
  patch(more, say("more", hidden));
}

/** @param {Cell[]} cells @param {Element} slot @param {View} view */
function patchSlot(cells, slot, view) {
  const [{ row, box, value, isKnown }, [markers, address, , content, meaning]] = [cells[0], slot.children];
  const bytes = { address: box.address + row.offset, size: row.size };
  const registers = /** @type {const} */ (["rbp", "rsp"]).filter((it) => holds(bytes, valueAt(timeline[it], view.at)));
  update(
    markers,
    registers.map((name) => [name, () => html("b", name, name)]),
  );
  patch(address, row.size > 0 ? bytes.address.toString(16).slice(-4) : "");
  patch(meaning.children[1], phraseAt(row.meaning, box.card.parts, view.at));
  if (hasFields(row)) patchFields(cells, content, view);
  else patchCell(cells[0], content, view);
  const damaged = row.is_damaged || cells.some((cell) => cell.arrows.some((arrow) => arrow.dangles));
  const long = hasFields(row) || (isKnown && value.length > LONG);
  const className = `slot ${row.role} ${classes({ long, damaged, placeless: row.size === 0 })}`;
  if (slot.className !== className) slot.className = className;
}

/** @param {Box} box @param {boolean} textbook */
function boxElement({ shape }, textbook) {
  const slots = shape.rows.map(slotElement);
  const heading = html("h3", "", html("span", "label"), html("span", "summary"));
  const remarks = shape.remarks.map((text) => html("p", "aside", text));
  const own = html("div", "machine", heading, html("div", "slots", ...slots.slice(shape.given_up)), ...remarks);
  const fields = shape.record.flatMap(([name]) => [html("dt", "", name), html("dd", "")]);
  const record = textbook && fields.length > 0 && html("dl", "record", ...fields);
  return html("div", "", shape.given_up > 0 && html("div", "given-up", ...slots.slice(0, shape.given_up)), own, record);
}

/** @param {Element} parent @param {Box[]} boxes @param {View} view */
function drawBoxes(parent, boxes, view) {
  const { at, textbook } = view;
  update(
    parent,
    boxes.map((box) => [`${valueAt(box.card.shape, at)} ${textbook}`, () => boxElement(box, textbook)]),
  );
  for (const [index, box] of boxes.entries()) {
    const [element, { card, shape }] = [/** @type {HTMLElement} */ (parent.children[index]), box];
    const className = `frame ${shape.kind} ${shape.kind === "own" ? hue(valueAt(card.depth, at)) : ""}`;
    if (element.className !== className) element.className = className;
    const [label, summary] = element.querySelectorAll("h3 > span");
    patch(label, textAt(card.label, at));
    patch(summary, textAt(card.summary, at));
    for (const [row, slot] of element.querySelectorAll(".slot").entries()) patchSlot(box.rows[row], slot, view);
    for (const [field, entries] of element.querySelectorAll("dd").entries())
      patch(entries, phraseAt(shape.record[field][1], card.parts, at));
    box.element = element;
  }
}

/** @param {Memory} memory @param {View} view */
export function drawCards({ stack, statics }, view) {
  const isWide = (/** @type {Cell} */ { row, value }) => !hasFields(row) && value.length > WIDE && value.length <= LONG;
  for (const [name, boxes] of /** @type {const} */ ([
    ["frames", stack],
    ["variables", statics],
  ])) {
    byId(name).classList.toggle("wide", cellsOf(boxes).some(isWide));
    drawBoxes(byId(name), boxes, view);
  }
  byId("no-stack").hidden = stack.length > 0;
}

/** Brings the newest frame into sight, and then what has just changed. @param {Memory} memory @param {View} view */
export function revealCards({ stack, statics }, view) {
  const news = (/** @type {Box[]} */ boxes) => cellsOf(boxes).findLast((cell) => cell.isChanged && cell.element);
  const newest = stack.at(-1)?.element;
  reveal(byId("stack"), (view.textbook && newest?.querySelector(".record")) || newest, 8);
  if (!view.textbook) reveal(byId("stack"), news(stack)?.element, 24);
  reveal(byId("statics"), news(statics)?.element, 8);
}
