// The stack pane: frames from high addresses down to rsp, with arrows for saved rbp and for pointers.

import { byId, classes, fill, html, hue, reveal, svg } from "./dom.js";
import { stackAt, stepBefore } from "./film.js";

/** @import { Film, Frame, Slot, Step, View } from "./film.js" */

const LANES = 4;
const LANE_WIDTH = 6;

/** @param {Slot} slot @param {number | undefined} address */
function holds(slot, address) {
  return address !== undefined && slot.address <= address && address < slot.address + slot.size;
}

/** @param {Film} film @param {number | undefined} at */
function slotsAt(film, at) {
  return stackAt(film, at).flatMap((link) => film.frames[link.frame].slots.map((id) => film.slots[id]));
}

/** @param {Slot} slot @param {Step} step @param {boolean} changed */
function slotRow(slot, step, changed) {
  const markers = [holds(slot, step.rbp) && "rbp", holds(slot, step.rsp) && "rsp"].filter((name) => name !== false);
  const row = html(
    "div",
    `slot ${slot.role} ${classes({ changed, unknown: !slot.known, damaged: slot.damaged })}`,
    html("span", "markers", ...markers.map((name) => html("b", name, name))),
    html("span", "address", slot.label),
    html("span", "offset", slot.offset),
    html("span", "value", slot.value),
    html("span", "meaning", html("b", "", slot.declaration), slot.meaning),
  );
  row.title = `${slot.declaration}${slot.meaning}\n${slot.value}\n${slot.size} bytes at 0x${slot.address.toString(16)}`;
  if (slot.leads !== undefined) {
    row.dataset.leads = String(slot.leads);
    row.tabIndex = 0;
  }
  return row;
}

/** @param {Frame} frame */
function textbookRecord({ record }) {
  return html("dl", "record", ...record.flatMap(([part, text]) => [html("dt", "", part), html("dd", "", text)]));
}

/** An arrow from each slot that points at another. @param {HTMLElement} sheet @param {Map<Slot, HTMLElement>} rows */
function arrows(sheet, rows) {
  const origin = sheet.getBoundingClientRect();
  const slots = [...rows.keys()];
  /** @type {[number, number][][]} */
  const lanes = Array.from({ length: LANES }, () => []);
  const paths = slots.flatMap((slot) => {
    const target = slot.target === undefined ? undefined : slots.find((other) => holds(other, slot.target));
    const [from, to] = [slot, target].map((end) => end && rows.get(end)?.getBoundingClientRect());
    if (!from || !to || target === slot) return [];
    // An arrow leaves above a row's middle and arrives below it, so that a chain reads as separate links.
    const [start, end] = [from.top - origin.top + from.height * 0.3, to.top - origin.top + to.height * 0.7];
    const [low, high] = [Math.min(start, end), Math.max(start, end)];
    const lane = lanes.find((spans) => spans.every(([top, bottom]) => high < top || bottom < low)) ?? lanes[LANES - 1];
    lane.push([low, high]);
    const [x, reach, turn] = [from.right - origin.left + 2, 8 + LANE_WIDTH * lanes.indexOf(lane), end < start ? -4 : 4];
    const line = `M${x} ${start}h${reach}q4 0 4 ${turn}V${end - turn}q0 ${turn} -4 ${turn}H${x}`;
    const kind = slot.role === "saved_register" ? "chain" : "pointer";
    return [
      svg("g", { class: kind }, svg("path", { d: line }), svg("path", { d: `M${x} ${end}l7 -4v8z`, class: "head" })),
    ];
  });
  return svg("svg", { class: "arrows", "aria-hidden": "true" }, ...paths);
}

/** @param {View} view */
export function drawStack(view) {
  const { film, at } = view;
  const [pane, step, links, previous] = [byId("stack"), film.steps[at], stackAt(film, at), stepBefore(view)];
  const before = new Map(slotsAt(film, previous).map((slot) => [slot.address, slot.value]));
  /** @type {Map<Slot, HTMLElement>} */
  const rows = new Map();
  const sections = links.map((link) => {
    const frame = film.frames[link.frame];
    const slots = frame.slots.map((id) => {
      const slot = film.slots[id];
      const row = slotRow(slot, step, previous !== undefined && slot.known && before.get(slot.address) !== slot.value);
      rows.set(slot, row);
      return row;
    });
    const heading = html("h3", "", html("span", "label", frame.label), html("span", "summary", frame.summary));
    const machine = html("div", "machine", heading, ...slots, ...frame.aside.map((text) => html("p", "aside", text)));
    const record = view.textbook && frame.record.length > 0 && textbookRecord(frame);
    return html("div", `frame ${frame.kind} ${frame.kind === "own" ? hue(link.depth) : ""}`, machine, record);
  });
  const wide = [...rows.keys()].some((slot) => slot.known && slot.value.length > 11);
  const sheet = html("div", classes({ sheet: true, wide }), ...sections);
  fill(pane, [links.length > 0 ? sheet : html("p", "empty", "There is no stack to show at this step.")]);
  sheet.append(arrows(sheet, rows));
  reveal(pane, sections.at(-1) ?? null, 8);
  reveal(pane, [...pane.querySelectorAll(".changed")].at(-1) ?? null, 24);
}
