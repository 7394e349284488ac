// Holds the current step, and turns keys, clicks and the address bar into moves.

import { cellOfElement, unfolded } from "./cards.js";
import { byId, clamp, dataAt, fill, html } from "./dom.js";
import { draw, drawMemory, drawn } from "./draw.js";
import { saveFigure } from "./figure.js";
import { revealBlock } from "./heap.js";
import { cellsOf, isChosen, nameOf, readBox } from "./memory.js";
import { outOf, seek, stepOf, storeTo, threadBy, visit } from "./moves.js";
import { drawSource } from "./source.js";
import { actionAt, depths, numbers, say, sentenceAt, textAt, threads, timeline, valueAt } from "./timeline.js";
import { drawTree, outlineOf } from "./tree.js";

/** @import { Cursor } from "./draw.js" */
/** @import { Cell } from "./memory.js" */
/** @import { Move } from "./moves.js" */
/** @import { Grain, View } from "./timeline.js" */

const PLAY_MILLISECONDS = 700;

const root = document.documentElement;
const scrubber = /** @type {HTMLInputElement} */ (byId("scrubber"));
const picker = /** @type {HTMLSelectElement} */ (byId("thread"));
const help = /** @type {HTMLDialogElement} */ (byId("help"));
const usualGrain = timeline.grains.includes("line") ? "line" : "call";
/** @type {View} */
const view = {
  at: 0,
  thread: timeline.threads[0].number,
  grain: usualGrain,
  assembly: false,
  textbook: false,
  tab: "",
};
/** @type {Cursor} */
let cursor = {};
/** The step from which threads are being looked at, so that looking at one and back changes nothing. */
let present = 0;
let [player, linkTimer, isPreviewing] = [0, 0, false];

/** Where each move leads from here, if anywhere. @type {Record<string, () => Move>} */
const moves = {
  first: () => (seek(view, -1) === undefined ? undefined : seek(view, 1, Infinity, 0)),
  previous: () => seek(view, -1),
  next: () => seek(view, 1),
  last: () => (seek(view, 1) === undefined ? undefined : seek(view, -1, Infinity, depths.length - 1)),
  over: () => seek(view, 1, depths[view.at] || Infinity),
  backOver: () => seek(view, -1, depths[view.at] || Infinity),
  out: () => outOf(view.at, 1),
  backOut: () => outOf(view.at, -1),
  deepest: () => timeline.deepest,
  crash: () => timeline.crash ?? undefined,
  mark: () => (timeline.marks.find((mark) => mark.step > view.at) ?? timeline.marks[0])?.step,
};

/** @type {Record<string, () => void>} */
const commands = {
  call: () => setGrain("call"),
  line: () => setGrain("line"),
  instruction: () => setGrain("instruction"),
  assembly: () => change({ assembly: !view.assembly }),
  textbook: () => change({ textbook: !view.textbook }),
  unchoose: () => change({ choice: undefined }),
  writer: () => go(storeTo(view, -1)),
  nextWriter: () => go(storeTo(view, 1)),
  thread: () => lookAt((timeline.threads.find(({ number }) => number > view.thread) ?? timeline.threads[0]).number),
  help: () => (help.open ? help.close() : help.showModal()),
  play: () => (player ? go(view.at) : play()),
  save,
  theme: () => {
    root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
    change({});
  },
};

/** @type {Record<string, string>} */
const KEYS = {
  ...{ ArrowRight: "next", PageDown: "next", n: "next", ArrowLeft: "previous", PageUp: "previous", p: "previous" },
  ...{ Home: "first", End: "last", " ": "play", o: "over", O: "backOver", u: "out", U: "backOut" },
  ...{ d: "deepest", x: "crash", m: "mark", t: "thread", w: "writer", W: "nextWriter", Escape: "unchoose" },
  ...{ c: "call", l: "line", i: "instruction", a: "assembly", b: "textbook", s: "save", "?": "help" },
};

function redraw(note = "") {
  /** @type {Record<string, boolean>} */
  const pressed = { [view.grain]: true, assembly: view.assembly, textbook: view.textbook, play: player !== 0 };
  for (const button of document.querySelectorAll("button")) {
    const action = button.dataset.action ?? "";
    if (action && button.ariaPressed) button.ariaPressed = String(pressed[action] ?? false);
    if (action in moves) button.ariaDisabled = String(moves[action]() === undefined);
  }
  [scrubber.value, picker.value, isPreviewing] = [String(view.at), String(view.thread), false];
  draw(view, cursor, note);
  // Browsers limit how often the address may change.
  clearTimeout(linkTimer);
  linkTimer = window.setTimeout(writeLink, 100);
}

/** @param {Partial<View>} settings */
function change(settings) {
  Object.assign(view, settings);
  redraw();
  writeLink();
}

/** @param {Grain} grain */
function setGrain(grain) {
  if (timeline.grains.includes(grain)) change({ grain, assembly: view.assembly || grain === "instruction" });
}

/** @param {number} at */
function moveTo(at) {
  [view.at, present, cursor] = [at, at, {}];
  if (actionAt(at).kind !== "gap") view.thread = threads[at];
}

/** @param {Move} move */
function go(move, note = "") {
  clearInterval(player);
  player = 0;
  if (typeof move === "number") moveTo(move);
  redraw(typeof move === "string" ? move : note);
}

/** @param {number} thread */
function lookAt(thread) {
  const from = present;
  go(threadBy(thread, from));
  present = from;
}

function play() {
  if (seek(view, 1) === undefined) moveTo(seek(view, 1, Infinity, 0) ?? view.at);
  player = window.setInterval(() => {
    moveTo(seek(view, 1) ?? view.at);
    if (seek(view, 1) === undefined) go(view.at);
    else redraw();
  }, PLAY_MILLISECONDS);
  redraw();
}

/** Draws the step on white with nothing scrolled away, saves that, and draws it as it was. */
function save() {
  const theme = root.dataset.theme ?? "";
  root.dataset.theme = "light";
  draw({ ...view, choice: undefined, isFigure: true }, {}, "");
  saveFigure([byId("story"), byId("panes")], sentenceAt(view.at), `${timeline.name}-step-${numbers[view.at]}.svg`);
  root.dataset.theme = theme;
  redraw();
}

function writeLink() {
  const options = [
    `step=${numbers[view.at]}`,
    view.grain !== usualGrain && `by=${view.grain}`,
    view.assembly && "assembly",
    view.textbook && "textbook",
    view.tab && `tab=${view.tab}`,
    root.dataset.theme && `theme=${root.dataset.theme}`,
  ];
  history.replaceState(null, "", `#${options.filter(Boolean).join("&")}`);
}

function readLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  // Reports group the digits of a number.
  const seq = Number(link.get("step")?.replaceAll(",", ""));
  view.grain = timeline.grains.find((grain) => grain === link.get("by")) ?? usualGrain;
  [view.assembly, view.textbook] = [link.has("assembly") || timeline.files.length === 0, link.has("textbook")];
  view.tab = link.get("tab")?.match(/^[a-z]+$/)?.[0] ?? "";
  root.dataset.theme = ["light", "dark"].find((theme) => theme === link.get("theme")) ?? "";
  const [at, note] = seq > 0 ? stepOf(seq) : [timeline.start, ""];
  go(at, note);
}

/** @param {Cell} cell */
function choose(cell) {
  const { box, address, size } = cell;
  if (box.block) revealBlock(box.block);
  const name = [box.block && textAt(box.card.label, view.at), nameOf(cell)].filter(Boolean).join(" · ");
  view.choice = { pane: box.pane, address, size, name };
  redraw();
}

/** Moves the choice in a pane up or down. @param {string} pane @param {number} direction */
function browse(pane, direction) {
  const { memory } = drawn;
  if (pane === "source") {
    const [file, line] = timeline.places[actionAt(view.at).place].line ?? [];
    if (file !== undefined && line)
      cursor.source = clamp((cursor.source ?? line) + direction, 1, timeline.files[file].lines.length);
  } else if (pane === "tree") {
    const rows = outlineOf(view.thread);
    cursor.tree =
      rows[clamp(rows.indexOf(cursor.tree ?? valueAt(timeline.node, view.at)) + direction, 0, rows.length - 1)];
  } else if (memory) {
    const blocks = () =>
      [...memory.blocks].map(([id, block]) => Object.assign(readBox(id, pane, view.at, memory.isStored), { block }));
    const cells = cellsOf(pane === "heap" ? blocks() : pane === "stack" ? memory.stack : memory.statics).filter(
      ({ size }) => size > 0,
    );
    const index = cells.findIndex((cell) => isChosen(cell, view));
    const first = pane === "stack" ? cells.length - 1 : 0;
    const step = pane === "stack" && timeline.upwards ? -direction : direction;
    if (cells.length > 0) return choose(cells[index < 0 ? first : clamp(index + step, 0, cells.length - 1)]);
  }
  redraw();
}

/** @param {number} line */
function goToLine(line) {
  go(visit(Number(byId("source").dataset.file), line, view.at));
}

/** @param {string} action */
function act(action) {
  if (action in moves) go(moves[action]());
  else commands[action]();
}

/** What a key does, if anything. @param {KeyboardEvent} event */
function commandOf(event) {
  const [{ key, target }, pane] = [event, dataAt(event, "rows")];
  if (event.ctrlKey || event.metaKey || event.altKey) return undefined;
  if (help.open) return key === "?" ? commands.help : undefined;
  if (target instanceof HTMLButtonElement && (key === " " || key === "Enter")) return undefined;
  if (target === picker && !/^Page|^\w$/.test(key)) return undefined;
  if (pane && (key === "ArrowUp" || key === "ArrowDown")) return () => browse(pane, key === "ArrowUp" ? -1 : 1);
  if (pane && key === "Enter") {
    const { source, tree } = cursor;
    if (pane === "source") return () => source && goToLine(source);
    return pane === "tree" ? () => tree && go(timeline.nodes[tree].call) : commands.writer;
  }
  return KEYS[key] ? () => act(KEYS[key]) : undefined;
}

addEventListener("keydown", (event) => {
  const command = commandOf(event);
  if (command) event.preventDefault();
  command?.();
});
addEventListener("click", (event) => {
  const [action, step, node, tab, array] = ["action", "step", "node", "tab", "unfold"].map((name) =>
    dataAt(event, name),
  );
  const target = /** @type {Element} */ (event.target);
  const value = target.closest(".field, .slot, .block")?.querySelector(".value");
  const cell = value && cellOfElement.get(value);
  if (action) act(action);
  else if (tab) change({ tab });
  else if (step || node) go(step ? Number(step) : timeline.nodes[Number(node)].call);
  else if (array) unfolded.add(Number(array)) && redraw();
  else if (cell && cell.size > 0) choose(cell);
  // After a click with the mouse, the space bar should play and not press that button again.
  if (event.detail > 0 && document.activeElement instanceof HTMLButtonElement) document.activeElement.blur();
});
byId("source").addEventListener("click", (event) => {
  const [line, selection] = [dataAt(event, "row"), getSelection()];
  const isSelecting = event.detail === 1 && selection?.toString() && byId("source").contains(selection.anchorNode);
  if (line && !isSelecting) goToLine(Number(line));
});
// A resting mouse gets events too, when what is under it changes. Only one that has moved asks for a preview.
let pointer = "";
addEventListener("pointermove", (event) => {
  const [position, leads] = [`${event.clientX} ${event.clientY}`, dataAt(event, "leads")];
  if (position === pointer) return;
  if (leads || isPreviewing) drawSource(view, cursor.source, leads ? Number(leads) : undefined);
  [pointer, isPreviewing] = [position, leads !== undefined];
});
for (const pane of ["stack", "statics", "heap"])
  byId(pane).addEventListener("scroll", () => drawn.memory && drawMemory(view, drawn.memory));
byId("tree").addEventListener("scroll", () => drawTree(view, cursor.tree, false));
scrubber.addEventListener("input", () =>
  go(seek(view, -1, Infinity, Number(scrubber.value)) ?? seek(view, 1, Infinity, 0)),
);
picker.addEventListener("change", () => lookAt(Number(picker.value)));
addEventListener("hashchange", readLink);
addEventListener("resize", () => redraw());

fill(
  picker,
  timeline.threads.map(({ number }) => new Option(say("thread", number), String(number))),
);
byId("keys").prepend(
  ...timeline.keys.flatMap(([keys, action]) => [
    html("dt", "", ...keys.split(" ").map((key) => html("kbd", "", key))),
    html("dd", "", action),
  ]),
);
for (const [id, text] of Object.entries({
  name: timeline.name,
  build: timeline.build ?? "",
  notices: timeline.notices.join(" "),
  signs: say("signs"),
  "stack-note": say(timeline.upwards ? "upwards" : "downwards"),
  "no-stack": say("no_stack"),
  "no-blocks": say("no_blocks"),
}))
  fill(byId(id), [text]);
document.title = `${timeline.name} · stacklens`;
[picker.hidden, scrubber.max] = [timeline.threads.length < 2, String(depths.length - 1)];
for (const grain of /** @type {Grain[]} */ (["line", "instruction"]))
  byId(`by-${grain}`).hidden = !timeline.grains.includes(grain);
[byId("to-crash").hidden, byId("to-mark").hidden] = [timeline.crash === null, timeline.marks.length === 0];
readLink();
