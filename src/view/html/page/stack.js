// The stack pane: frames from high addresses down to rsp, with arrows for saved rbp and for pointers.

import { byId, classes, html, hue, reveal, svg, update } from "./dom.js";
import { stackAt, stepBefore } from "./timeline.js";

/** @import { Timeline, Frame, Link, Slot, Step, View } from "./timeline.js" */

/** A value with more characters than the first needs a wide column, and with more than the second a row of its own. */
const [WIDE, LONG] = [11, 20];
const LANES = 4;
const LANE_WIDTH = 5;

/** @param {Slot} slot @param {number | undefined} address */
function holds(slot, address) {
  return address !== undefined && slot.address <= address && address < slot.address + slot.size;
}

/** @param {Timeline} timeline @param {number | undefined} at */
function slotsAt(timeline, at) {
  return stackAt(timeline, at).flatMap((link) => timeline.frames[link.frame].slots.map((id) => timeline.slots[id]));
}

/** @param {Slot} slot @param {Step} step @param {boolean} changed */
function slotRow(slot, step, changed) {
  const markers = [holds(slot, step.rbp) && "rbp", holds(slot, step.rsp) && "rsp"].filter((name) => name !== false);
  const row = html(
    "div",
    `slot ${slot.role} ${classes({ changed, unknown: !slot.known, damaged: slot.damaged, long: slot.known && slot.value.length > LONG })}`,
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

/** @param {Timeline} timeline @param {Frame} frame */
function textbookRecord(timeline, { record }) {
  const fields = record.map((id) => timeline.fields[id]);
  return html("dl", "record", ...fields.flatMap(([part, text]) => [html("dt", "", part), html("dd", "", text)]));
}

/** An arrow from each slot that points at another. @param {HTMLElement} sheet @param {Map<Slot, Element>} rows @returns {[string, () => Element][]} */
function arrows(sheet, rows) {
  const origin = sheet.getBoundingClientRect();
  const slots = [...rows.keys()];
  /** @type {[number, number][][]} */
  const lanes = Array.from({ length: LANES }, () => []);
  return slots.flatMap((slot) => {
    const target = slot.target === undefined ? undefined : slots.find((other) => holds(other, slot.target));
    const [from, to] = [slot, target].map((end) => end && rows.get(end)?.getBoundingClientRect());
    if (!from || !to || target === slot) return [];
    // An arrow leaves above a row's middle and arrives below it, so that a chain reads as separate links.
    const [start, end] = [from.top - origin.top + from.height * 0.3, to.top - origin.top + to.height * 0.7];
    const [low, high] = [Math.min(start, end), Math.max(start, end)];
    const lane = lanes.find((spans) => spans.every(([top, bottom]) => high < top || bottom < low)) ?? lanes[LANES - 1];
    lane.push([low, high]);
    const [x, reach, turn] = [from.right - origin.left + 2, 7 + LANE_WIDTH * lanes.indexOf(lane), end < start ? -4 : 4];
    const line = `M${x} ${start}h${reach}q4 0 4 ${turn}V${end - turn}q0 ${turn} -4 ${turn}H${x}`;
    const kind = slot.role === "saved_register" ? "chain" : "pointer";
    const head = `M${x} ${end}l7 -4v8z`;
    const make = () => svg("g", { class: kind }, svg("path", { d: line }), svg("path", { d: head, class: "head" }));
    return [[kind + line, make]];
  });
}

/**
 * A key for all that a frame's box shows, and a way to make the box.
 * @param {View} view @param {Link} link @param {(slot: Slot) => boolean} isChanged @returns {[string, () => Element]}
 */
function frameBox({ timeline, at, textbook }, link, isChanged) {
  const [frame, step] = [timeline.frames[link.frame], timeline.steps[at]];
  const slots = frame.slots.map((id) => timeline.slots[id]);
  const states = slots.map((slot) => [isChanged(slot), holds(slot, step.rsp), holds(slot, step.rbp)]);
  const make = () => {
    const heading = html("h3", "", html("span", "label", frame.label), html("span", "summary", frame.summary));
    const rows = slots.map((slot) => slotRow(slot, step, isChanged(slot)));
    const machine = html("div", "machine", heading, ...rows, ...frame.aside.map((text) => html("p", "aside", text)));
    const record = textbook && frame.record.length > 0 && textbookRecord(timeline, frame);
    return html("div", `frame ${frame.kind} ${frame.kind === "own" ? hue(link.depth) : ""}`, machine, record);
  };
  return [String([link.frame, link.depth, textbook, states]), make];
}

/** @param {View} view */
export function drawStack(view) {
  const { timeline, at } = view;
  const [pane, sheet, previous, slots] = [byId("stack"), byId("frames"), stepBefore(view), slotsAt(timeline, at)];
  const earlier = slotsAt(timeline, previous);
  const floor = previous === undefined ? 0 : (timeline.steps[previous].rsp ?? 0);
  const newest = stackAt(timeline, at).at(-1);
  const isCalled = timeline.steps[at].kind === "call" && newest?.depth === timeline.steps[at].depth;
  const fresh = isCalled ? timeline.frames[newest.frame].slots.map((id) => timeline.slots[id]) : [];
  /** The same rule as `Tables::is_changed`. @param {Slot} slot */
  const isChanged = (slot) => {
    const old = earlier.find((other) => holds(other, slot.address));
    const differs = old ? old.address !== slot.address || old.value !== slot.value : slot.address < floor;
    return slot.known && (differs || fresh.includes(slot));
  };
  sheet.classList.toggle(
    "wide",
    slots.some((slot) => slot.known && slot.value.length > WIDE && slot.value.length <= LONG),
  );
  update(
    sheet,
    stackAt(timeline, at).map((link) => frameBox(view, link, isChanged)),
  );
  const rows = sheet.querySelectorAll(".slot");
  const paths = arrows(sheet, new Map(slots.map((slot, index) => [slot, rows[index]])));
  reveal(pane, sheet.lastElementChild, 8);
  reveal(pane, rows[slots.findLastIndex(isChanged)], 24);
  update(byId("arrows"), paths);
}
